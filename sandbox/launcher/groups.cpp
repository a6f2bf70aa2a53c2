#include "sandbox/launcher/groups.hpp"

#include <poll.h>

#include <climits>
#include <utility>

#include "sandbox/system/cgroup_removal.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

Text name_of_group(const Host& host, uint64_t group) {
  return host.hierarchies.unified ? Text(wire::v2_jobs_folder, "/", group) : Text(group);
}

// From a folder's own fd, ".." leads up to the host's root. From the root of a detached mount it leads nowhere. Only a
// mount of the launcher's own namespace can be copied, so the folder is looked up again by its path.
Try<Fd> mount_alone(const Fd& folder) {
  std::array<char, PATH_MAX> path{};
  const Text link("/proc/self/fd/", static_cast<uint64_t>(folder.get()));
  ENTOMB_TRY(check(Step::cgroup, ::readlink(link.c_str(), path.data(), path.size() - 1)));
  ENTOMB_LET(Fd mount, copy_mount(Step::cgroup, path.data(), MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC));
  struct stat wanted{};
  struct stat found{};
  ENTOMB_TRY(check(Step::cgroup, ::fstat(folder.get(), &wanted) | ::fstat(mount.get(), &found)));
  if (found.st_dev != wanted.st_dev || found.st_ino != wanted.st_ino) return Failure{Step::cgroup, ESTALE};
  return mount;
}

// A group's period is 100 ms from its making.
Try<> set_cpu_quota(const wire::Hierarchies& hierarchies, const Fd& folder, uint32_t thousandths) {
  const Text microseconds(uint64_t{thousandths} * 100);
  if (hierarchies.unified) return write_file(Step::limits, folder.get(), "cpu.max", microseconds.view());
  const Try<> written = write_file(Step::limits, folder.get(), "cpu.cfs_quota_us", microseconds.view());
  // v1 refuses a quota above that of an outer group, which then holds the job to less anyway.
  return written || written.error().error == EINVAL ? success() : written;
}

}  // namespace

Try<> make_groups(const Host& host, Sandbox& sandbox) {
  const wire::Hierarchies& hierarchies = host.hierarchies;
  const wire::BuildOrder& order = sandbox.order;
  for (size_t i = 0; i < host.cgroups.size(); ++i) {
    const int parent = host.cgroups[i].get();
    ENTOMB_LET(const Fd folder, make_cgroup(parent, name_of_group(host, order.group).c_str()));
    if (!hierarchies.unified && static_cast<int>(i) == hierarchies.memory)
      ENTOMB_TRY(sandbox.cgroups.watch_outer_limits(parent));
    if (order.cpu_thousandths != 0 && static_cast<int>(i) == hierarchies.cpu_quota)
      ENTOMB_TRY(set_cpu_quota(hierarchies, folder, order.cpu_thousandths));
    const bool is_renewed = order.resident && static_cast<int>(i) == sandbox.cgroups.renewed_hierarchy();
    if (order.open || is_renewed) {
      ENTOMB_LET(Fd mount, mount_alone(folder));
      sandbox.cgroups.give_folder(i, std::move(mount));
    }
    ENTOMB_TRY(is_renewed ? sandbox.cgroups.make_first_job_group(sandbox.main_group)
                          : sandbox.main_group.open(hierarchies, i, folder.get()));
  }
  return success();
}

Try<Fd> make_init_group(const Host& host) {
  if (!host.hierarchies.unified || host.cgroups.size() == 0) return Fd();
  return make_cgroup(host.cgroups[0].get(), "inits");
}

void GroupRemover::remove(uint64_t group) {
  bool is_busy = false;
  for (size_t i = 0; i < host_.cgroups.size(); ++i)
    is_busy |= !remove_nested_cgroup(host_.cgroups[i].get(), name_of_group(host_, group).c_str()) && errno == EBUSY;
  if (is_busy && busy_count_ < busy_.size()) busy_[busy_count_++] = group;
}

void GroupRemover::retry_until_readable(int socket) {
  constexpr timespec pause{.tv_nsec = 100'000'000};
  for (int readable = 0; busy_count_ > 0 && readable == 0;) {
    pollfd orders{.fd = socket, .events = POLLIN};
    readable = ::ppoll(&orders, 1, &pause, nullptr);
    const size_t count = std::exchange(busy_count_, 0);
    for (size_t i = 0; i < count; ++i) remove(busy_[i]);
  }
}

void remove_all_groups(Host& host, int tries) {
  for (size_t i = 0; i < host.cgroups.size(); ++i) {
    Fd& folder = host.cgroups[i];
    for (int tried = 0; folder && tried < tries; ++tried) {
      if (tried > 0) ::usleep(1000);
      if (remove_cgroups(folder.get(), host.hierarchies.folder_name.data()) || errno != EBUSY) folder.reset();
    }
  }
}

}  // namespace entomb::launcher
