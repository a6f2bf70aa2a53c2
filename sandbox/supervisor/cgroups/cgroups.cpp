#include "sandbox/supervisor/cgroups/cgroups.hpp"

#include <sys/sysinfo.h>

#include <set>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/locked_folder.hpp"
#include "core/text/text.hpp"
#include "sandbox/system/cgroup_removal.hpp"

namespace entomb {
namespace {

// A kernel without cgroups lacks some of these files, and then no group is found.
std::string text_of(const char* path) {
  auto text = read_file(path);
  return text ? std::move(text.value()) : std::string();
}

bool exists(const Fd& folder, const char* name) { return ::faccessat(folder.get(), name, F_OK, 0) == 0; }

Result<Fd> make_group(const std::string& parent_path, const std::string& name) {
  ENTOMB_LET(const Fd parent, open_at(AT_FDCWD, parent_path, O_RDONLY | O_DIRECTORY));
  if (auto folder = make_locked_folder(parent.get(), name, 0711)) return folder;
  // Sweeping is the keeper's task, but stale groups may have used up a limit on their number.
  sweep_cgroups(parent.get());
  return in_field("the cgroup " + quote(parent_path), ErrorCode::system, make_locked_folder(parent.get(), name, 0711));
}

// The memory limit promises no swap.
void check_swap(Cgroups::Claim& claim, const char* swap_file) {
  wire::Hierarchies& hierarchies = claim.hierarchies;
  if (hierarchies.memory < 0) return;
  hierarchies.limit_swap = exists(claim.folders[static_cast<size_t>(hierarchies.memory)], swap_file);
  struct sysinfo host{};
  if (hierarchies.limit_swap || (::sysinfo(&host) == 0 && host.totalswap == 0)) return;
  claim.missing[Control::memory] = make_error(ErrorCode::system, "the host has swap but its cgroups do not count it")
                                       .with_fix("turn it off, as root: swapoff -a");
}

void check_cpu_quota(Cgroups::Claim& claim, const char* quota_file) {
  int& index = claim.hierarchies.cpu_quota;
  if (index < 0 || exists(claim.folders[static_cast<size_t>(index)], quota_file)) return;
  index = -1;
  claim.missing[Control::cpus] = make_error(ErrorCode::system, "the cpu cgroup controller has no {}", quota_file)
                                     .with_fix("use a kernel that has CONFIG_CFS_BANDWIDTH");
}

bool can_keep_memory_group(const Cgroups::Claim& claim) {
  const wire::Hierarchies& hierarchies = claim.hierarchies;
  if (hierarchies.memory < 0) return false;
  // A job can read all of v1's memory hierarchy, and so the totals of any controller that shares it.
  if (!hierarchies.unified)
    return hierarchies.memory != hierarchies.pids && hierarchies.memory != hierarchies.cpu_usage;
  // This file is writable from Linux 6.12 on.
  struct stat peak{};
  return ::fstatat(claim.folders[0].get(), "memory.peak", &peak, 0) == 0 && (peak.st_mode & S_IWUSR) != 0;
}

void bound_memory(Cgroups::Claim& claim, std::optional<Size> total) {
  if (claim.hierarchies.memory < 0) return;
  const auto bound =
      limit_total_memory(claim.folders[static_cast<size_t>(claim.hierarchies.memory)], claim.hierarchies, total);
  if (bound) claim.memory = bound.value();
  if (!bound)
    claim.missing.emplace(Control::memory, bound.error().with_fix("give Entomb a cgroup that it may write to"));
}

std::optional<Error> turned_off(std::string_view controller) {
  return turned_off_at_boot(text_of("/proc/cmdline"), controller);
}

void list_views(const CgroupTables& tables, wire::Hierarchies& hierarchies) {
  std::set<std::string> listed;
  for (const char* controller : {"memory", "cpu", "cpuacct", "cpuset"}) {
    const std::string options = tables.mount_options(controller);
    auto& view = hierarchies.views.at(listed.size());
    if (!options.empty() && listed.insert(options).second) options.copy(view.data(), view.size() - 1);
  }
}

void claim_v1(const CgroupTables& tables, const std::string& name, Cgroups::Claim& claim) {
  std::map<std::string, int> claimed;  // Controllers can share a hierarchy.
  const auto claim_for = [&](const char* controller) -> Result<int> {
    const auto parent = tables.own_group(controller);
    if (!parent) {
      return turned_off(controller)
          .value_or(make_error(ErrorCode::system, "the {} cgroup controller is not mounted", controller)
                        .with_fix("mount it"));
    }
    if (!claimed.contains(*parent)) {
      auto folder = make_group(*parent, name);
      if (!folder) return folder.error().with_fix(how_to_get_a_group(*parent, false));
      claimed[*parent] = static_cast<int>(claim.folders.size());
      claim.folders.push_back(std::move(folder.value()));
    }
    return claimed[*parent];
  };
  const auto serve = [&](Control control, const char* controller) {
    const auto index = claim_for(controller);
    if (!index) claim.missing[control] = index.error();
    return index ? index.value() : -1;
  };
  claim.hierarchies.memory = serve(Control::memory, "memory");
  claim.hierarchies.pids = serve(Control::pids, "pids");
  claim.hierarchies.cpu_usage = serve(Control::cpu, "cpuacct");
  // Even without a quota, this gives a job of many busy processes one share of the cores, not many.
  claim.hierarchies.cpu_quota = serve(Control::cpus, "cpu");
  check_cpu_quota(claim, "cpu.cfs_quota_us");
  list_views(tables, claim.hierarchies);
  check_swap(claim, "memory.memsw.limit_in_bytes");
}

Result<> add_jobs_folder(const Delegation& delegation, const std::string& group) {
  ENTOMB_TRY(delegation.enable_in(group));
  const std::string jobs = group + "/" + wire::v2_jobs_folder;
  if (::mkdir(jobs.c_str(), 0711) < 0) return os_error("cannot make " + quote(jobs));
  return delegation.enable_in(jobs);
}

}  // namespace

void Cgroups::claim_v2(const std::string& name, Claim& claim) {
  const Delegation* const delegation = delegation_ ? delegation_.value().get() : nullptr;
  const auto make_folder = [&]() -> Result<Fd> {
    if (delegation == nullptr) return delegation_.error();
    auto folder = make_group(delegation->folder(), name);
    const auto enabled = folder ? add_jobs_folder(*delegation, delegation->folder() + "/" + name) : folder.error();
    if (enabled) return folder;
    if (folder) remove_cgroups(folder.value().get(), name.c_str());
    return enabled.error().with_fix(how_to_get_a_group(delegation->folder(), true));
  };
  auto folder = make_folder();
  if (!folder) {
    for (const Control control : {Control::memory, Control::pids, Control::cpu, Control::cpus}) {
      claim.missing[control] = folder.error();
    }
    return;
  }
  claim.folders.push_back(std::move(folder.value()));
  const auto serve = [&](Control control, std::string_view controller) {
    if (delegation->has(controller)) return 0;
    claim.missing[control] =
        turned_off(controller)
            .value_or(
                make_error(ErrorCode::system, "the cgroup {} lacks the {} controller", quote(delegation->folder()),
                           controller)
                    .with_fix(formatted("delegate it: Delegate=yes in a systemd unit, or else as root write +{} to "
                                        "cgroup.subtree_control in each group above",
                                        controller)));
    return -1;
  };
  claim.hierarchies.unified = true;
  claim.hierarchies.memory = serve(Control::memory, "memory");
  claim.hierarchies.pids = serve(Control::pids, "pids");
  claim.hierarchies.cpu_usage = 0;  // Every v2 group counts it.
  claim.hierarchies.cpu_quota = serve(Control::cpus, "cpu");
  check_cpu_quota(claim, "cpu.max");
  check_swap(claim, "memory.swap.max");
}

void Cgroups::locate() {
  tables_ = {text_of("/proc/self/cgroup")};
  if (delegation_ || tables_.uses_v1()) return;
  tables_.mounts = text_of("/proc/self/mountinfo");
  delegation_ = Delegation::obtain(tables_);
}

Cgroups::Claim Cgroups::claim() {
  Claim claim;
  const std::string name = std::string(cgroup_prefix) + random_hex(6);
  name.copy(claim.hierarchies.folder_name.data(), claim.hierarchies.folder_name.size() - 1);
  if (tables_.uses_v1()) {
    tables_.mounts = text_of("/proc/self/mountinfo");
    claim_v1(tables_, name, claim);
  } else {
    claim_v2(name, claim);
  }
  claim.hierarchies.can_keep_memory_group = can_keep_memory_group(claim);
  bound_memory(claim, total_memory_);
  return claim;
}

}  // namespace entomb
