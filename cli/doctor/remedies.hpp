#pragma once

#include <sched.h>

#include "cli/doctor/findings.hpp"
#include "sandbox/supervisor/probes/trials.hpp"

// From a call that failed, and this host's settings, to the cause and the fix.
namespace entomb::cli {

struct NamespaceKind {
  const char* check;
  const char* file;  // In /proc/PID/ns, and in the name of its sysctl.
  int flag;
  uint64_t per_job;  // The most that a cold start holds at once. Each detached mount counts as a mount namespace.
};

constexpr NamespaceKind namespace_kinds[] = {
    {"user_namespace", "user", CLONE_NEWUSER, 2},      {"pid_namespace", "pid", CLONE_NEWPID, 2},
    {"mount_namespace", "mnt", CLONE_NEWNS, 48},       {"network_namespace", "net", CLONE_NEWNET, 1},
    {"ipc_namespace", "ipc", CLONE_NEWIPC, 1},         {"uts_namespace", "uts", CLONE_NEWUTS, 2},
    {"cgroup_namespace", "cgroup", CLONE_NEWCGROUP, 1}};

Lack remedy_for(const trials::Obstacle& obstacle);
Lack remedy_for(const trials::Obstacle& obstacle, const NamespaceKind& kind);
Lack remedy_for_io_uring(const trials::Obstacle& obstacle);

// These are nothing if the host's settings do not show that fault.
std::optional<Lack> low_quota(const NamespaceKind& kind);
std::optional<Lack> masked_proc();
std::optional<Lack> powerless_root();

}  // namespace entomb::cli
