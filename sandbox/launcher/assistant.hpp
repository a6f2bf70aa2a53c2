#pragma once

#include <pthread.h>

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// A further thread of the launcher, such as the one that builds roots while the first does the rest of a sandbox.
// Namespaces and seccomp
// filters belong to a thread, so it has a mount namespace of its own, and lacks any filter that is loaded after it
// has started. It lasts as long as the launcher.
class Assistant {
 public:
  Assistant() = default;
  Assistant(const Assistant&) = delete;

  Try<> start();

  // Does `here` on the calling thread and `beside` on the assistant's, and waits for both.
  template <class Here, class Beside>
  Try<> side_by_side(const Here& here, const Beside& beside) {
    begin([](const void* work) -> Try<> { return (*static_cast<const Beside*>(work))(); }, &beside);
    const Try<> outcome = here();
    await(done_);
    return outcome ? outcome_ : outcome;
  }

 private:
  using Task = Try<> (*)(const void* work);

  static void announce(const Fd& event);
  static void await(const Fd& event);
  void begin(Task task, const void* work);
  [[noreturn]] void serve();

  pthread_t thread_{};
  cpu_set_t cores_{};
  Fd given_;  // Two eventfds. A semaphore would spin for ever under a seccomp profile that refuses futex.
  Fd done_;
  Task task_ = nullptr;
  const void* work_ = nullptr;
  Try<> outcome_ = success();
};

}  // namespace entomb::launcher
