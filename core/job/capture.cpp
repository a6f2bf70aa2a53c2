#include "core/job/capture.hpp"

#include <algorithm>

#include "core/text/text.hpp"

namespace entomb {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// Drops the pieces of the characters that the cut split, if what is left is text. Other bytes stay exact.
void mend_cut(Output& output) {
  const std::string_view kept = output.kept;
  size_t tail = output.head;
  while (tail < kept.size() && tail < output.head + 3 && continues_character(kept[tail])) ++tail;
  const size_t head = output.head - unfinished_character(kept.substr(0, output.head));
  if (!is_utf8(kept.substr(0, head)) || !is_utf8(kept.substr(tail))) return;
  output.kept.erase(head, tail - head);
  output.head = head;
}

}  // namespace

void Capture::add(std::string_view bytes) {
  total_ += bytes.size();
  const size_t fits = std::min(bytes.size(), limit_ - kept_.size());
  // Growing by doubling would hold the old bytes and their copy at once. Reserved pages cost nothing until used.
  if (kept_.size() + fits > size_t{1} << 20) kept_.reserve(limit_);
  kept_.append(bytes.substr(0, fits));
  bytes.remove_prefix(fits);
  const size_t ring = limit_ - head_size_;
  if (bytes.size() > ring) bytes.remove_prefix(bytes.size() - ring);
  while (!bytes.empty()) {
    const size_t count = bytes.copy(&kept_[head_size_ + oldest_], ring - oldest_);
    oldest_ = (oldest_ + count) % ring;
    bytes.remove_prefix(count);
  }
}

Output Capture::finish() && {
  Output output{.kept = std::move(kept_), .bytes = total_};
  if (!overflowed()) return output;
  char* const ring = output.kept.data() + head_size_;
  std::rotate(ring, ring + oldest_, output.kept.data() + limit_);
  output.head = head_size_;
  mend_cut(output);
  return output;
}

}  // namespace entomb
