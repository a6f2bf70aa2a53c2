#pragma once

#include "sandbox/init/cgroup_nest.hpp"
#include "sandbox/init/mounts.hpp"
#include "sandbox/init/pids.hpp"
#include "sandbox/system/quotas.hpp"

namespace entomb::launcher {

// What the launcher prepares for one sandbox, and init takes over.
struct Sandbox {
  const wire::BuildOrder& order;
  int control;
  uid_t uid;  // In the launcher's user namespace.
  gid_t gid;
  const Quotas& quotas;
  const Pids& pids;
  CgroupNest cgroups;
  Cgroup main_group{};
  MountSources sources{};
  bool has_network = false;  // The launcher has made the namespace. If not, init must.

  // Init adds these.
  bool is_renewed = false;  // It has served a job before this one.
  dev_t own_device = 0;     // Of the root that the launcher has built.
  Fd self;                  // Its folder in a /proc that no job sees.
  Fd proxy;
  Fd resolver;   // With `explain`.
  Fd workspace;  // The root of its file system.
};

}  // namespace entomb::launcher
