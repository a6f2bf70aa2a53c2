#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/init.hpp"

namespace entomb::launcher {

// The clues of one command, each once, with a count. It takes memory only as it fills.
class ClueBook {
 public:
  struct Entry {
    wire::Clue clue;
    wire::FailedPath text;
  };

  ClueBook() = default;
  ClueBook(const ClueBook&) = delete;
  ~ClueBook() { clear(); }

  // A text that does not fit is left out, and so is all if no memory can be had.
  void note(wire::Clue::Kind kind, std::string_view text, uint32_t number = 0);
  [[nodiscard]] std::span<const Entry> entries() const { return {entries_, size_}; }
  void clear();

 private:
  Entry* entries_ = nullptr;
  size_t size_ = 0;
  uint64_t notes_ = 0;
};

}  // namespace entomb::launcher
