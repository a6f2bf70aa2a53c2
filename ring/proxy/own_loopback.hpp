#pragma once

#include <deque>
#include <functional>

#include "core/base/fd.hpp"

namespace entomb {

// Gets sockets that lie inside a job's network namespace. Only its init can make them, and is asked for one pair at a
// time.
class OwnLoopback {
 public:
  struct Sockets {
    Fd v4;  // Either may be missing.
    Fd v6;
  };
  using Receiver = std::function<void(Sockets&)>;

  explicit OwnLoopback(std::function<void()> ask_init) : ask_init_(std::move(ask_init)) {}

  void obtain(Receiver receiver) {
    waiting_.push_back(std::move(receiver));
    if (waiting_.size() == 1) ask_init_();
  }

  // Takes init's answer.
  void take(Sockets sockets) {
    if (waiting_.empty()) return;
    const Receiver receiver = std::move(waiting_.front());
    waiting_.pop_front();
    if (!waiting_.empty()) ask_init_();
    receiver(sockets);
  }

 private:
  std::function<void()> ask_init_;
  std::deque<Receiver> waiting_;
};

}  // namespace entomb
