#pragma once

#include <pthread.h>

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Does `here` on the calling thread and `beside` on another, which has ended by the time this returns.
template <class Here, class Beside>
Try<> side_by_side(const Here& here, const Beside& beside) {
  struct Task {
    const Beside& work;
    Try<> outcome = success();
    // Keeps the thread alive while it is being placed. musl would take an ended thread for the caller.
    pthread_mutex_t placing = PTHREAD_MUTEX_INITIALIZER;
  } task{beside};
  const auto run = [](void* argument) -> void* {
    auto& own_task = *static_cast<Task*>(argument);
    own_task.outcome = own_task.work();
    ::pthread_mutex_lock(&own_task.placing);
    return nullptr;
  };
  ::pthread_mutex_lock(&task.placing);
  pthread_t thread{};
  if (const int error = ::pthread_create(&thread, nullptr, run, &task)) return Failure{Step::resources, error};
  // The scheduler often queues a new thread behind its parent, though another core is about to be idle.
  if (cpu_set_t cores; ::sched_getaffinity(0, sizeof cores, &cores) == 0) {
    CPU_CLR(static_cast<size_t>(::sched_getcpu()), &cores);
    ::pthread_setaffinity_np(thread, sizeof cores, &cores);
  }
  ::pthread_mutex_unlock(&task.placing);
  const Try<> outcome = here();
  ::pthread_join(thread, nullptr);
  return outcome ? task.outcome : outcome;
}

}  // namespace entomb::launcher
