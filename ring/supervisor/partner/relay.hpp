#pragma once

#include "core/base/fd.hpp"
#include "ring/loop/loop.hpp"

namespace entomb {

// Copies one pipe to another, and shows the bytes on their way. The end of either closes the other.
class Relay {
 public:
  using Observer = std::function<void(std::string_view)>;

  // It makes both ends non-blocking.
  Relay(Loop& loop, Fd from, Fd to, Observer observer);
  Relay(const Relay&) = delete;

  // Shows what is still in the first pipe, and closes both.
  void finish();

 private:
  // Returns what read(2) does.
  ssize_t read_some();
  void await_bytes();
  void pass_on();
  void close();

  Loop& loop_;
  Fd from_;
  Fd to_;
  Observer observer_;
  std::string unwritten_;
  Pending waiting_;
};

}  // namespace entomb
