#pragma once

#include <list>

#include "ring/supervisor/pool/built_sandbox.hpp"
#include "ring/supervisor/pool/launcher_link.hpp"

namespace entomb {

// Ends the inits that are no longer wanted, and has their cgroups removed once they are gone.
class Departures {
 public:
  Departures(Loop& loop, LauncherLink& launcher) : loop_(loop), launcher_(launcher) {}

  void add(BuiltSandbox sandbox);
  // For a resident init whose job has ended. Its exit is slow, and would delay the results of jobs that are stopped
  // together, so it waits for a lull, for hurry(), or until those that wait may hold much memory.
  void add_later(BuiltSandbox sandbox);
  void hurry();

 private:
  Loop& loop_;
  LauncherLink& launcher_;
  std::vector<BuiltSandbox> waiting_;
  uint64_t waiting_memory_ = 0;
  std::list<std::unique_ptr<ExitWatch>> exiting_;
  Pending lull_;
};

}  // namespace entomb
