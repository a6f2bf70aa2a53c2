#pragma once

#include "sandbox/init/network_state.hpp"
#include "sandbox/init/sandbox.hpp"

namespace entomb::launcher {

// Lets one init serve one job after another. The user, PID and UTS namespaces stay, and so does a network namespace
// that a job left untouched. All else is new for each job. docs/containment.md says why nothing passes between them.
class Residence {
 public:
  explicit Residence(Sandbox& sandbox) : sandbox_(sandbox), network_(sandbox.self.get()) {}

  // Before the first job's mounts. It puts aside a mount namespace that no job has seen, and moves init into a copy.
  Try<> begin();
  // Once the last job's processes are dead. It leaves init as begin() did. On a failure init must exit.
  Try<> renew(Cgroup::Limits of_last_job);

 private:
  Try<> copy_mounts(int more_namespaces);

  Sandbox& sandbox_;
  NetworkState network_;
  Fd clean_mounts_;
};

}  // namespace entomb::launcher
