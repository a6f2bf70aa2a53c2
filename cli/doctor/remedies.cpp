#include "cli/doctor/remedies.hpp"

#include <linux/capability.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/probes/surroundings.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"

namespace entomb::cli {
namespace {

using surroundings::sysctl;
using trials::Obstacle;

std::string failure_in(const Obstacle& obstacle) { return os_error(obstacle.call, obstacle.error).message; }

std::string set_sysctl(std::string_view name, uint64_t value) {
  return formatted("as root{}: sysctl -w {}={} (and keep it in /etc/sysctl.d)",
                   surroundings::in_container() ? ", outside the container" : "", name, value);
}

std::string quota_name(const NamespaceKind& kind) { return formatted("user.max_{}_namespaces", kind.file); }

bool under_seccomp() { return surroundings::own_status("Seccomp") == "2"; }

// As an AppArmor glob, where "?" stands in for any character that could mean more than itself.
std::string own_program() {
  std::error_code ignored;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", ignored);
  std::ranges::replace_if(
      path, [](unsigned char c) { return std::isalnum(c) == 0 && std::strchr("/._-+ ", c) == nullptr; }, '?');
  return path;
}

// The kernel makes no user namespace there. A chroot onto a mount point does not show.
bool in_chroot() {
  struct statx root{};
  return ::statx(AT_FDCWD, "/", 0, 0, &root) == 0 && (root.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0;
}

Lack filtered(const Obstacle& obstacle) {
  return {formatted("{}, from a seccomp filter around Entomb", failure_in(obstacle)),
          formatted("allow {} in it. Entomb's seccomp.json has all that it needs (Kubernetes: seccompProfile, Docker: "
                    "--security-opt seccomp=seccomp.json). In a systemd unit, remove SystemCallFilter=, "
                    "RestrictNamespaces= and ProtectHostname=",
                    obstacle.call)};
}

Lack confined(const Obstacle& obstacle, const std::string& profile) {
  return {formatted("{}, under the AppArmor profile {}", failure_in(obstacle), quote(profile)),
          "load Entomb's apparmor/entomb-container with apparmor_parser -r, and run under it (Kubernetes: "
          "appArmorProfile, Docker: --security-opt apparmor=entomb-container)"};
}

// Ubuntu lets an unconfined program make a user namespace, and then denies it every capability there.
std::optional<Lack> restricted(const Obstacle& obstacle) {
  if (sysctl("kernel.apparmor_restrict_unprivileged_userns").value_or(0) == 0 || ::geteuid() == 0 ||
      surroundings::apparmor_profile() || (obstacle.call == "clone" && obstacle.error != EACCES)) {
    return std::nullopt;
  }
  return Lack{failure_in(obstacle) + ", as kernel.apparmor_restrict_unprivileged_userns is 1",
              formatted("as root: echo 'abi <abi/4.0>, profile entomb \"{}\" flags=(unconfined) {{ userns, }}' "
                        ">/etc/apparmor.d/entomb && apparmor_parser -r /etc/apparmor.d/entomb",
                        own_program())};
}

}  // namespace

Lack remedy_for(const Obstacle& obstacle) {
  const auto profile = surroundings::apparmor_profile();
  // Filters answer EPERM or ENOSYS. AppArmor answers EACCES, but EPERM for a capability.
  if ((obstacle.error == EPERM || obstacle.error == ENOSYS) && under_seccomp()) return filtered(obstacle);
  if ((obstacle.error == EPERM || obstacle.error == EACCES) && profile) return confined(obstacle, *profile);
  switch (obstacle.error) {
    case EAGAIN:
    case ENOMEM:
      return {failure_in(obstacle), "raise ulimit -u or the pids limit of Entomb's cgroup, or free some memory"};
    case EMFILE:
      return {failure_in(obstacle), "raise ulimit -n"};
    case EPERM:
    case EACCES:
      return {failure_in(obstacle), "a security module may deny it: look for entomb in the kernel's audit log"};
    default:
      return {failure_in(obstacle),
              "use Linux 6.1 or newer, built with all namespaces, CONFIG_SECCOMP_FILTER and "
              "CONFIG_IO_URING"};
  }
}

Lack remedy_for(const Obstacle& obstacle, const NamespaceKind& kind) {
  if (obstacle.error == ENOSPC) {
    return low_quota(kind).value_or(
        Lack{formatted("{} is used up, here or in a user namespace above", quota_name(kind)),
             "end what holds this user's namespaces (lsns lists them), or as root on the host double that sysctl"});
  }
  if (obstacle.call == "pivot_root" && obstacle.error == EINVAL) {
    return {failure_in(obstacle) + ", as the root is an initramfs", "move to a real root with switch_root first"};
  }
  if (kind.flag != CLONE_NEWUSER || (obstacle.error != EPERM && obstacle.error != EACCES)) return remedy_for(obstacle);
  if (::geteuid() != 0 && sysctl("kernel.unprivileged_userns_clone") == 0) {
    return {"kernel.unprivileged_userns_clone is 0", set_sysctl("kernel.unprivileged_userns_clone", 1)};
  }
  if (in_chroot()) return {failure_in(obstacle) + ", as Entomb is in a chroot", "run it outside, or in a container"};
  return restricted(obstacle).value_or(remedy_for(obstacle));
}

Lack remedy_for_io_uring(const Obstacle& obstacle) {
  // At 1 it is open only to a group, and to CAP_SYS_ADMIN.
  const uint64_t disabled = sysctl("kernel.io_uring_disabled").value_or(0);
  if (obstacle.error != EPERM || disabled == 0) return remedy_for(obstacle);
  return {formatted("kernel.io_uring_disabled is {}", disabled),
          set_sysctl("kernel.io_uring_disabled", 0) +
              (disabled == 1 ? formatted(", or set kernel.io_uring_group={}", ::getegid()) : "")};
}

std::optional<Lack> low_quota(const NamespaceKind& kind) {
  const auto quota = sysctl(quota_name(kind));
  if (!quota || *quota >= kind.per_job) return std::nullopt;
  return Lack{formatted("{} is {}", quota_name(kind), *quota), set_sysctl(quota_name(kind), 65536)};
}

std::optional<Lack> masked_proc() {
  auto masks = surroundings::mounts_beneath("/proc");
  // The kernel keeps these folders empty, to be mounted on.
  std::erase_if(masks, [](const auto& path) { return path == "/proc/sys/fs/binfmt_misc" || path == "/proc/fs/nfsd"; });
  if (masks.empty()) return std::nullopt;
  return Lack{"mounts mask " + join(masks, ", "),
              "Kubernetes: procMount: Unmasked, with hostUsers: false. Docker: --security-opt systempaths=unconfined. "
              "In a systemd unit, remove ProtectKernelTunables=, ProtectKernelLogs= and ProtectHostname="};
}

std::optional<Lack> powerless_root() {
  const auto identity = choose_job_identity();
  if (!identity) return Lack::from(identity.error());
  constexpr uint64_t needed = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_SETFCAP;
  const uint64_t held = std::strtoull(surroundings::own_status("CapEff").c_str(), nullptr, 16);
  if (!identity.value().privileged || (held & needed) == needed) return std::nullopt;
  return Lack{"Entomb is root, but lacks CAP_SETUID, CAP_SETGID or CAP_SETFCAP, and so cannot give jobs another user",
              "start it as an ordinary user, who needs no capability"};
}

}  // namespace entomb::cli
