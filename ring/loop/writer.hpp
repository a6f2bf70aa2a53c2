#pragma once

#include "ring/loop/workers.hpp"

namespace entomb {

// Queues bytes for any kind of fd, blocking or not, which it does not own. Bounding the backlog is the owner's task.
class Writer {
 public:
  // `on_progress` follows each write that the kernel finishes or fails.
  Writer(Loop& loop, int fd, Loop::Callback on_progress = {});

  // After an error, bytes are dropped.
  void write(std::string bytes);
  [[nodiscard]] size_t backlog() const { return backlog_; }
  [[nodiscard]] int error() const { return error_; }

 private:
  void send(size_t offset);
  void sent(int result, std::string bytes, size_t offset);

  Loop& loop_;
  int fd_;
  Loop::Callback on_progress_;
  std::deque<std::string> queue_;
  size_t backlog_ = 0;
  int error_ = 0;
  Pending pending_;
  std::unique_ptr<Workers> thread_;
};

}  // namespace entomb
