#pragma once

#include <deque>

#include "core/base/fd.hpp"
#include "ring/loop/lifeline.hpp"
#include "ring/loop/ticket.hpp"

namespace entomb {

// The way to a sandbox's own servers: sockets that lie inside its network namespace. Only its init can make them, and
// is asked for one pair at a time.
class Inside {
 public:
  struct Sockets {
    Fd v4;  // Either may be missing.
    Fd v6;
  };
  using Receiver = std::function<void(Sockets&)>;

  // `set_in_use` is told when the first visit begins, and when the last ends.
  Inside(std::function<void()> ask_init, std::function<void(bool)> set_in_use)
      : ask_init_(std::move(ask_init)), set_in_use_(std::move(set_in_use)) {}
  // Those who still wait get no sockets.
  ~Inside() {
    for (const Receiver& receiver : std::exchange(waiting_, {})) {
      Sockets none;
      receiver(none);
    }
  }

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

  // While someone outside uses the sandbox, it is not idle. The ticket may outlive this.
  Ticket visit() {
    if (++visits_ == 1) set_in_use_(true);
    return Ticket(lifeline_.tie([this] {
      if (--visits_ == 0) set_in_use_(false);
    }));
  }

 private:
  std::function<void()> ask_init_;
  std::function<void(bool)> set_in_use_;
  std::deque<Receiver> waiting_;
  size_t visits_ = 0;
  Lifeline lifeline_;
};

}  // namespace entomb
