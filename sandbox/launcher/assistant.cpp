#include "sandbox/launcher/assistant.hpp"

#include <sys/eventfd.h>

namespace entomb::launcher {

Try<> Assistant::start() {
  ENTOMB_LET(given_, own(Step::resources, ::eventfd(0, EFD_CLOEXEC)));
  ENTOMB_LET(done_, own(Step::resources, ::eventfd(0, EFD_CLOEXEC)));
  ENTOMB_TRY(check(Step::resources, ::sched_getaffinity(0, sizeof cores_, &cores_)));
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, size_t{2} << 20);
  const auto run = [](void* self) -> void* { static_cast<Assistant*>(self)->serve(); };
  if (const int error = ::pthread_create(&thread_, &attributes, run, this)) return Failure{Step::resources, error};
  // A thread cannot change its mount namespace while it shares its current folder with another.
  return check(Step::user_namespace, ::unshare(CLONE_FS));
}

void Assistant::announce(const Fd& event) { require(::eventfd_write(event.get(), 1) == 0); }

void Assistant::await(const Fd& event) {
  eventfd_t count = 0;
  require(::eventfd_read(event.get(), &count) == 0);
}

void Assistant::begin(Task task, const void* work) {
  task_ = task;
  work_ = work;
  // The scheduler often queues a thread behind the one that woke it, though another core is about to be idle.
  cpu_set_t others = cores_;
  CPU_CLR(static_cast<size_t>(::sched_getcpu()), &others);
  ::pthread_setaffinity_np(thread_, sizeof others, &others);
  announce(given_);
}

void Assistant::serve() {
  for (;;) {
    await(given_);
    ::sched_setaffinity(0, sizeof cores_, &cores_);
    outcome_ = task_(work_);
    announce(done_);
  }
}

}  // namespace entomb::launcher
