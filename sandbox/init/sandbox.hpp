#pragma once

#include "sandbox/init/cgroup_tree.hpp"
#include "sandbox/init/mounts.hpp"
#include "sandbox/system/quotas.hpp"

namespace entomb::launcher {

// What the launcher prepares for one sandbox, and init takes over.
struct Sandbox {
  const wire::BuildOrder& order;
  int control;
  uid_t uid;  // In the launcher's user namespace.
  gid_t gid;
  const Quotas& quotas;
  CgroupTree cgroups;
  Cgroup main_group{};
  MountSources sources{};
  Fd proxy;
  Fd resolver;   // With `explain`.
  Fd workspace;  // The root of its file system, once init has mounted that.
};

}  // namespace entomb::launcher
