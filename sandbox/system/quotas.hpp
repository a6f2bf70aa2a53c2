#pragma once

#include <sys/resource.h>

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// A job's share of the quotas that the kernel keeps for each user. All jobs run under one host uid, which is often the
// supervisor's too, so without shares one job could use a quota up for all of them. docs/security.md has the figures.
class Quotas {
 public:
  // In the launcher, while the host's /proc is in sight.
  Try<> measure();
  // In init, once the job's /proc is mounted.
  [[nodiscard]] Try<> limit_namespace() const;
  // In the runner, once it has passed its last fd.
  [[nodiscard]] Try<> limit_process() const;

 private:
  rlimit open_files_{};
  rlimit locked_memory_{};
  rlimit queue_bytes_{};
  rlimit pending_signals_{};
  // Both are 0 on a kernel without inotify.
  uint64_t inotify_instances_ = 0;
  uint64_t inotify_watches_ = 0;
};

}  // namespace entomb::launcher
