#include "sandbox/init/witness/clue_book.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace entomb::launcher {
namespace {

constexpr size_t book_bytes = sizeof(ClueBook::Entry) * wire::Clue::most;

}  // namespace

void ClueBook::note(wire::Clue::Kind kind, std::string_view text, uint32_t number) {
  Entry fresh{{kind, number}, {}};
  if (text.size() >= fresh.text.size()) return;
  std::ranges::copy(text, fresh.text.begin());
  if (entries_ == nullptr) {
    void* const memory = ::mmap(nullptr, book_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return;
    entries_ = static_cast<Entry*>(memory);
  }
  Entry* const end = entries_ + size_;
  Entry* place = std::find_if(entries_, end, [&](const Entry& entry) {
    return entry.clue.kind == kind && entry.clue.number == number && entry.text == fresh.text;
  });
  if (place == end) {
    const auto last_seen = [](const Entry& entry) { return entry.clue.last_seen; };
    place = size_ < wire::Clue::most ? entries_ + size_++ : std::ranges::min_element(entries_, end, {}, last_seen);
    *place = fresh;
  }
  ++place->clue.count;
  place->clue.last_seen = ++notes_;
}

void ClueBook::clear() {
  if (entries_ != nullptr) ::munmap(std::exchange(entries_, nullptr), book_bytes);
  size_ = 0;
}

}  // namespace entomb::launcher
