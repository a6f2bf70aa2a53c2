#pragma once

#include "ring/loop/loop.hpp"

namespace entomb {

// Reads the head of an HTTP message from a non-blocking socket, and leaves in the socket what follows it.
class HeadReader {
 public:
  // The error's code is "too_large" or "ended". It may destroy the reader.
  using Receiver = std::function<void(Result<std::string>)>;

  explicit HeadReader(Loop& loop) : loop_(loop) {}
  void read(int socket, Receiver receiver);
  void stop() { readable_.reset(); }

 private:
  Loop& loop_;
  std::string head_;
  Pending readable_;
};

}  // namespace entomb
