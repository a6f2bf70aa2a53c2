#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Buffered reading of the plan socket. An early end is a failure.
class PlanStream {
 public:
  explicit PlanStream(int socket) : socket_(socket) {}
  Try<> read(void* destination, size_t size);
  Try<> copy_to(int file, uint64_t size);

 private:
  // Takes up to `most` bytes, at least one.
  Try<std::span<const char>> take(uint64_t most);

  int socket_;
  std::span<const char> unread_;
};

// Creates the plan's entries beneath the current folder. The runner does it so that the pages are charged to the job.
// No link is ever followed.
Try<> stage_inputs(PlanStream& stream);

}  // namespace entomb::launcher
