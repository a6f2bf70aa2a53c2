#pragma once

#include "sandbox/init/mounts.hpp"
#include "sandbox/system/cgroup.hpp"
#include "sandbox/system/quotas.hpp"

namespace entomb::launcher {

// What the launcher prepares for one sandbox.
struct Parts {
  const wire::Order& order;
  int control;
  uid_t uid;  // In the launcher's user namespace.
  gid_t gid;
  const Quotas& quotas;
  JobGroup group{};
  Sources sources{};
  Fd proxy;
};

// In memory that init and the runner share. It leaves the runner with exec, so the command never sees it.
struct Handover {
  wire::Plan plan;
  Failure failure;
  wire::MissingPath missing_path;
  int64_t started_ns;
  // What had been used by the time of exec.
  int64_t cpu_ns;
  int64_t user_ns;
  int64_t system_ns;
};

// Becomes PID 1 of the job's namespaces. When it exits, the kernel kills every process in them.
[[noreturn]] void become_init(Parts& parts);

}  // namespace entomb::launcher
