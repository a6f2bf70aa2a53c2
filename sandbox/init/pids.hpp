#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// The process ids of init's namespace.
class Pids {
 public:
  // In the launcher. The kernel's file answers for the namespace of whoever uses it, so all inits share one fd, which
  // no mount of a request can cover. A kernel without CONFIG_CHECKPOINT_RESTORE has no such file.
  void open() { last_pid_.reset(::open("/proc/sys/kernel/ns_last_pid", O_RDWR | O_CLOEXEC)); }

  // Signals every process but init.
  [[nodiscard]] Try<> signal_all(int signal) const;
  // Once they are all dead. The next process is number 2 again.
  [[nodiscard]] Try<> start_over() const;

  [[nodiscard]] int fd() const { return last_pid_.get(); }

 private:
  Fd last_pid_;
};

}  // namespace entomb::launcher
