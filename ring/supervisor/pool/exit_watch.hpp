#pragma once

#include "ring/loop/loop.hpp"

namespace entomb {

// Knows whether an init has exited, without holding an fd for it. By then the kernel has ended every process in its
// namespace.
class ExitWatch {
 public:
  ExitWatch(Loop& loop, Fd pidfd) : loop_(loop) {
    event_ = loop.when_readable(std::move(pidfd), [this] { note_exit(); });
  }
  ExitWatch(const ExitWatch&) = delete;

  // The callback comes in a later turn of the loop, and may destroy this. It replaces an earlier one, and may be empty.
  void when_exited(Loop::Callback callback) {
    callback_ = std::move(callback);
    if (!event_) event_ = loop_.after({}, [this] { note_exit(); });
  }

 private:
  void note_exit() {
    if (callback_) std::exchange(callback_, {})();
  }

  Loop& loop_;
  Loop::Callback callback_;
  Pending event_;
};

}  // namespace entomb
