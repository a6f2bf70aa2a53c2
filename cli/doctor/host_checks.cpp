#include "cli/doctor/host_checks.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "cli/doctor/remedies.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "sandbox/supervisor/cgroups/cgroups.hpp"
#include "sandbox/system/cgroup_removal.hpp"

namespace entomb::cli {
namespace {

std::string locked_memory_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? "unlimited" : to_string(Size{limit.rlim_cur});
}

// Whether `name` can be tried. If not, it is marked so.
bool can_try(Findings& findings, std::string_view name, const std::vector<std::string>& needs) {
  auto lacking = findings.lacking(needs);
  if (!lacking.empty()) findings.untested(name, std::move(lacking));
  return findings.is_open(name);
}

void check_namespace(Findings& findings, const NamespaceKind& kind, bool ran_short) {
  const bool blocked = !findings.lacking({"user_namespace"}).empty();
  // A quota can be enough for the trial, and yet too low for a job.
  if (const auto lack = low_quota(kind); lack && (blocked || ran_short)) findings.missing(kind.check, *lack);
  if (!can_try(findings, kind.check, {"user_namespace"})) return;
  if (const auto obstacle = trials::make_namespace(kind.flag))
    findings.missing(kind.check, remedy_for(*obstacle, kind));
  findings.ok(kind.check, "made one");
}

void check_proc(Findings& findings) {
  const std::vector<std::string> needs{"user_namespace", "pid_namespace", "mount_namespace"};
  const auto masked = masked_proc();
  if (masked && !findings.lacking(needs).empty()) findings.missing("proc", *masked);
  if (!can_try(findings, "proc", needs)) return;
  if (const auto obstacle = trials::mount_proc()) {
    findings.missing("proc", masked && obstacle->error == EPERM ? *masked : remedy_for(*obstacle));
  }
  findings.ok("proc", "mounted one");
}

}  // namespace

void check_kernel(Findings& findings) {
  utsname host{};
  ::uname(&host);
  char* rest = nullptr;
  const long major = std::strtol(host.release, &rest, 10);
  const long minor = *rest == '.' ? std::strtol(rest + 1, nullptr, 10) : 0;
  const std::string version = formatted("Linux {}", std::string_view(host.release));
  if (std::pair(major, minor) < std::pair(6L, 1L)) findings.missing("kernel", {version, "boot Linux 6.1 or newer"});
  findings.ok("kernel", version);
}

std::unique_ptr<Loop> check_io_uring(Findings& findings) {
  const auto fail = [&](Lack lack) {
    findings.missing("io_uring", std::move(lack));
    findings.untested("locked_memory", {"io_uring"});
    return nullptr;
  };
  if (const auto obstacle =
          trials::reach({{"io_uring_setup", SYS_io_uring_setup}, {"io_uring_enter", SYS_io_uring_enter}})) {
    return fail(remedy_for_io_uring(*obstacle));
  }
  auto loop = Loop::create();
  if (loop) {
    findings.ok("io_uring", "set up a ring");
    findings.ok("locked_memory", formatted("the ring fits in ulimit -l ({})", locked_memory_limit()));
    return std::move(loop.value());
  }
  const Error& error = loop.error();
  if (error.system_error == ENOMEM) {
    findings.missing(
        "locked_memory",
        {formatted("ulimit -l is {}, which this user's rings share, and another does not fit", locked_memory_limit()),
         "raise it by 128KiB or more: ulimit -l, memlock in /etc/security/limits.conf, LimitMEMLOCK= in a "
         "systemd unit, or Docker's --ulimit memlock="});
    findings.untested("io_uring", {"locked_memory"});
  }
  if (error.system_error == EINVAL) can_try(findings, "io_uring", {"kernel"});
  return fail(Lack::from(error));
}

void check_cgroups(Findings& findings) {
  Cgroups cgroups;
  cgroups.locate();
  const Cgroups::Claim claim = cgroups.claim();
  for (const Fd& folder : claim.folders) remove_cgroups(folder.get(), claim.hierarchies.folder_name.data());
  for (const auto& [control, error] : claim.missing) findings.missing(name_of(control), Lack::from(error));
}

void check_sandbox_parts(Findings& findings, const Error& refusal) {
  std::vector<trials::Call> calls{
      {"pidfd_open", SYS_pidfd_open}, {"close_range", SYS_close_range}, {"memfd_create", SYS_memfd_create}};
  const auto groups = read_file("/proc/self/cgroup");
  if (groups && !CgroupTables{groups.value()}.uses_v1()) calls.emplace_back("clone3", SYS_clone3);
  if (const auto obstacle = trials::reach(calls)) findings.missing("system_calls", remedy_for(*obstacle));
  findings.ok("system_calls", "they reach the kernel");
  if (const auto lack = powerless_root()) findings.missing("user_namespace", *lack);
  for (const NamespaceKind& kind : namespace_kinds) check_namespace(findings, kind, refusal.system_error == ENOSPC);
  check_proc(findings);
  if (const auto obstacle = trials::load_filter()) findings.missing("seccomp", remedy_for(*obstacle));
  findings.ok("seccomp", "loaded a filter");
}

}  // namespace entomb::cli
