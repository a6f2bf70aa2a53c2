#pragma once

#include <initializer_list>

#include "core/base/fd.hpp"
#include "ring/loop/loop.hpp"

namespace entomb {

// Delivers signals as callbacks. They stay blocked in the calling thread for good, so this is for a program's main
// thread, not for a library. The kernel queues a blocked signal even if the program was started with it ignored.
class Signals {
 public:
  using Handler = std::function<void(int signal)>;
  static Result<std::unique_ptr<Signals>> watch(Loop& loop, std::initializer_list<int> signals, Handler handler);
  // The signals that ask a command to stop: SIGINT, SIGTERM and, unless it runs under nohup, SIGHUP.
  static Result<std::unique_ptr<Signals>> watch_interrupts(Loop& loop, Handler handler);
  Signals(Loop& loop, Fd fd, Handler handler);

 private:
  void wait();

  Loop& loop_;
  Fd fd_;
  Handler handler_;
  Pending readable_;
};

}  // namespace entomb
