#pragma once

#include "sandbox/init/cgroup_nest.hpp"
#include "sandbox/init/mounts.hpp"
#include "sandbox/init/pids.hpp"
#include "sandbox/system/network.hpp"
#include "sandbox/system/quotas.hpp"

namespace entomb::launcher {

// What the launcher prepares for one sandbox, and init takes over.
struct Sandbox {
  // How far the launcher has made its namespace. Init does the rest.
  enum class Network { none, bare, ready };

  const wire::BuildOrder& order;
  int control;
  uid_t uid;  // In the launcher's user namespace.
  gid_t gid;
  const Quotas& quotas;
  const Pids& pids;
  CgroupNest cgroups;
  Cgroup main_group{};
  Mounts mounts{order};
  Network network = Network::none;
  Fd mapped;  // With a range: an eventfd that says that the launcher has written the maps of ids.

  // Init adds these.
  bool is_renewed = false;  // It has served a job before this one.
  dev_t own_device = 0;     // Of the root that the launcher has built.
  Fd self;                  // Its folder in a /proc that no job sees.
  Fd settings;              // The writable /proc/sys of that one, for a user other than `job`.
  NetworkSockets sockets;   // Until the first runner has taken them.
  Failure why_not_intercepted;
  Fd resolver;  // With `explain`.
  Fd storage;   // The root of the file system that holds the job's files.
};

}  // namespace entomb::launcher
