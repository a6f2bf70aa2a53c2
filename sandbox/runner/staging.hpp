#pragma once

#include "sandbox/runner/given_log.hpp"
#include "sandbox/system/system.hpp"
#include "sandbox/wire/message.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb::launcher {

// Buffered reading of the runner's socket. An early end is a failure.
class RunnerStream {
 public:
  explicit RunnerStream(int socket) : socket_(socket) {}
  Try<> read(void* destination, size_t size);
  Try<> copy_to(int file, uint64_t size);
  // The next of the fds that came with the first bytes.
  Fd take_fd() { return std::move(passed_[taken_++]); }

 private:
  // Takes up to `most` bytes, at least one.
  Try<std::span<const char>> take(uint64_t most);

  int socket_;
  PassedFds passed_;
  size_t taken_ = 0;
  std::span<const char> unread_;
};

// Creates the stream's entries beneath the current folder. The runner does it so that the pages are charged to the job.
// No link is ever followed.
Try<> stage_inputs(RunnerStream& stream, const GivenLog& given);

}  // namespace entomb::launcher
