#pragma once

#include <poll.h>

#include "sandbox/init/init.hpp"

namespace entomb::launcher {

// In the keeper, whose seccomp filters every init inherits: makes each of wire::watch_calls once, to no effect.
Try<> try_watch_calls();

// An fd that is readable when a child has died.
Try<Fd> watch_for_deaths();

// Init's watch over a job: it reaps, enforces the CPU limit and a backstop deadline, obeys the supervisor's socket,
// and reports once every other process is dead.
class Warden {
 public:
  Warden(Parts& parts, const Handover& handover, pid_t command, int workspace)
      : parts_(parts), handover_(handover), command_(command), workspace_(workspace) {}

  // Whether the job ended by itself. On a failure, as when the supervisor has left, processes may still live.
  Try<bool> watch(Fd before_exec, const Fd& deaths);

 private:
  // Waits for events, but no longer than until the next check is due.
  [[nodiscard]] Try<> await(std::span<pollfd> events) const;
  Try<> note_start();
  // False once init has no child left.
  Try<bool> reap(int flags);
  // Fails if the supervisor is gone.
  Try<> obey();
  Try<> check_limits();
  Try<> kill_all();
  Try<> account_for_time(const rusage& children);
  Try<> report_end();
  [[nodiscard]] Try<int64_t> cpu_used() const;

  static constexpr int64_t never = INT64_MAX;

  Parts& parts_;
  const Handover& handover_;
  pid_t command_;
  int workspace_;
  wire::Report report_{.unprompted = true};
  bool terminating_ = false;
  bool killed_ = false;
  int64_t ended_ns_ = 0;
  int64_t next_cpu_check_ = never;
  int64_t resume_at_ = never;
  int64_t backstop_ = never;
  int64_t oom_expected_until_ = 0;
};

}  // namespace entomb::launcher
