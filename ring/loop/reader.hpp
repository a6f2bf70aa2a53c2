#pragma once

#include "ring/loop/loop.hpp"

namespace entomb {

// Reads any kind of fd, blocking or not, one piece for each request. It does not own the fd.
class Reader {
 public:
  // `bytes` is empty at the end, and on an error, which is an errno.
  using Handler = std::function<void(std::string bytes, int error)>;

  Reader(Loop& loop, int fd) : loop_(loop), fd_(fd) {}
  void read(size_t most, Handler handler);
  void stop() { pending_.reset(); }
  [[nodiscard]] bool reading() const { return static_cast<bool>(pending_); }

 private:
  Loop& loop_;
  int fd_;
  Pending pending_;
};

}  // namespace entomb
