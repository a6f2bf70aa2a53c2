#include "sandbox/system/cgroup_view.hpp"

#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

// Only a runner can enter this folder, while it still has its capabilities, and a job that is root.
constexpr const char* closed_folder = "/sys/fs/.closed";
constexpr const char* kept_namespace = "/sys/fs/.closed/namespace";
// Another such folder, but empty. It covers the first for a root whose init is resident.
constexpr const char* closed_folders_cover = "/sys/fs/.closed/cover";

// The JVM trusts none of v1 unless it finds the CPU's hierarchies mounted too. It need not read them, and no job of a
// resident init may, since its groups have counted other jobs' use.
Text place_of_view(size_t index) {
  return index == 0 ? Text("/sys/fs/cgroup/memory") : Text(closed_folder, "/", index);
}

size_t count_v1_views(const wire::Hierarchies& hierarchies, const wire::BuildOrder& order) {
  if (hierarchies.memory < 0 || order.covers_cgroups) return 0;
  return static_cast<size_t>(
      std::ranges::count_if(hierarchies.views, [](const auto& view) { return view[0] != '\0'; }));
}

bool hides_views_from_root(const wire::Hierarchies& hierarchies, const wire::BuildOrder& order) {
  return order.users.is_machine() && order.resident && !hierarchies.unified && count_v1_views(hierarchies, order) > 1;
}

// On v2 these go on counting while a resident init keeps its group, and a job would take them for its own. They are
// covered for its first job too, so that a job finds the same whatever ran before it.
Try<> cover_running_totals() {
  for (const char* name : {"memory.peak", "pids.peak", "cpu.stat"}) {
    if (::mount("/dev/null", Text("/sys/fs/cgroup/", name).c_str(), nullptr, MS_BIND, nullptr) < 0 && errno != ENOENT)
      return Failure{Step::root, errno};
  }
  return success();
}

}  // namespace

Try<> make_places_for_cgroups() {
  const auto relative = [](const char* path) { return path + 1; };
  for (const char* folder : {closed_folder, closed_folders_cover})
    ENTOMB_TRY(check(Step::root, ::mkdir(relative(folder), 0)));
  for (size_t i = 0; i < wire::max_hierarchies; ++i)
    ENTOMB_TRY(check(Step::root, ::mkdir(relative(place_of_view(i).c_str()), 0755)));
  return check(Step::root, ::mknod(relative(kept_namespace), S_IFREG, 0));
}

Try<> make_cgroup_view(const wire::Hierarchies& hierarchies, const wire::BuildOrder& order, bool has_hidden_views) {
  ENTOMB_TRY(check(Step::user_namespace, ::unshare(CLONE_NEWCGROUP)));
  if (order.covers_cgroups) return success();
  if (order.open)
    ENTOMB_TRY(check(Step::root, ::mount("/proc/self/ns/cgroup", kept_namespace, nullptr, MS_BIND, nullptr)));
  // Without a group of its own, a job would see the supervisor's.
  if (hierarchies.memory < 0) return success();
  constexpr unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
  if (hierarchies.unified) {
    ENTOMB_TRY(check(Step::root, ::mount("cgroup2", "/sys/fs/cgroup", "cgroup2", flags, nullptr)));
    return order.resident && hierarchies.can_keep_memory_group ? cover_running_totals() : success();
  }
  const size_t count = has_hidden_views ? 1 : count_v1_views(hierarchies, order);
  for (size_t i = 0; i < count; ++i)
    ENTOMB_TRY(
        check(Step::root, ::mount("cgroup", place_of_view(i).c_str(), "cgroup", flags, hierarchies.views[i].data())));
  if (!hides_views_from_root(hierarchies, order)) return success();
  return check(Step::root, ::mount(closed_folders_cover, closed_folder, nullptr, MS_BIND, nullptr));
}

Try<> carry_hidden_views(const wire::Hierarchies& hierarchies, const wire::BuildOrder& order, int clean_mounts) {
  const size_t count = count_v1_views(hierarchies, order);
  if (hides_views_from_root(hierarchies, order)) ENTOMB_TRY(check(Step::root, ::umount2(closed_folder, MNT_DETACH)));
  std::array<Fd, wire::max_hierarchies> views;
  for (size_t i = 1; i < count; ++i) {
    ENTOMB_LET(views[i], copy_mount(Step::root, place_of_view(i).c_str(), MOUNT_ATTR_RDONLY));
  }
  ENTOMB_TRY(check(Step::root, ::setns(clean_mounts, CLONE_NEWNS)));
  for (size_t i = 1; i < count; ++i) ENTOMB_TRY(attach(Step::root, views[i].get(), place_of_view(i).c_str()));
  return success();
}

Try<> check_cgroup_view(const wire::BuildOrder& order, dev_t own_device) {
  if (order.mount_count == 0 || order.covers_cgroups) return success();
  struct stat closed{};
  ENTOMB_TRY(check(Step::root, ::lstat(closed_folder, &closed)));
  if (closed.st_dev != own_device || closed.st_mode != S_IFDIR) return Failure{Step::root, EXDEV};
  return success();
}

Try<> enter_cgroup_view(const wire::BuildOrder& order) {
  if (order.covers_cgroups) return check(Step::user_namespace, ::unshare(CLONE_NEWCGROUP));
  ENTOMB_LET(const Fd space, open_file(Step::user_namespace, AT_FDCWD, kept_namespace, O_RDONLY));
  return check(Step::user_namespace, ::setns(space.get(), CLONE_NEWCGROUP));
}

}  // namespace entomb::launcher
