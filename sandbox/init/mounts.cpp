#include "sandbox/init/mounts.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

#include "sandbox/init/image_root.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

using MountKind = wire::Mount::Kind;

// Each job's own terminals cover it.
constexpr const char* source_store = "/dev/pts";
// One file system holds all of a job's files, so that one cap covers them. Its own folder `shm` covers it.
constexpr const char* storage = "/dev/shm";

// A link in a mounted folder could lead the next mount over the sandbox's own, and another sandbox can put one into a
// volume at any moment. So this follows none, and the mount is attached to the fd. What is missing is made, and a new
// folder has the owner of the one above.
Try<Fd> open_plain_target(std::string_view path, bool folder, bool has_owners) {
  constexpr Step step = Step::mount_target;
  ENTOMB_LET(Fd place, open_file(step, AT_FDCWD, "/", O_PATH));
  while (!path.empty()) {
    path.remove_prefix(1);
    const std::string_view part(path.begin(), std::ranges::find(path, '/'));
    path.remove_prefix(part.size());
    if (part.size() > NAME_MAX) return Failure{step, ENAMETOOLONG};
    std::array<char, NAME_MAX + 1> name{};
    std::ranges::copy(part, name.data());
    const bool is_folder = folder || !path.empty();
    const int made =
        is_folder ? ::mkdirat(place.get(), name.data(), 0755) : ::mknodat(place.get(), name.data(), S_IFREG | 0644, 0);
    if (made < 0 && errno != EEXIST) return Failure{step, errno};
    Fd next = open_in_mount(place, name.data(), O_PATH, RESOLVE_NO_SYMLINKS);
    if (!next) return Failure{step, errno};
    if (made == 0 && is_folder && has_owners) {
      struct stat above{};
      ENTOMB_TRY(check(step, ::fstat(place.get(), &above)));
      const auto [uid, gid] = owner_inside(above);
      ENTOMB_TRY(check(step, ::fchownat(next.get(), "", uid, gid, AT_EMPTY_PATH)));
    }
    place = std::move(next);
  }
  return place;
}

Try<Fd> open_target(const wire::BuildOrder& order, const wire::Mount& mount) {
  const char* const path = &order.text[mount.to];
  if (order.plain_targets) return open_plain_target(path, mount.folder, order.users.has_range);
  if (!mount.in_root) ENTOMB_TRY(make_path_like(Step::mount_target, path, mount.folder, {}, order.users.has_range));
  return open_file(Step::mount_target, AT_FDCWD, path, O_PATH);
}

}  // namespace

Try<> mount_own_proc() {
  ENTOMB_TRY(mount_proc("/proc"));
  // These show the host's boot arguments and the names of the user's keys.
  for (const char* secret : {"/proc/cmdline", "/proc/keys"}) {
    if (::mount("/dev/null", secret, nullptr, MS_BIND, nullptr) < 0 && errno != ENOENT)
      return Failure{Step::proc, errno};
  }
  return check(Step::proc, ::mount(init_stand_in, "/proc/1", nullptr, MS_BIND | MS_REC, nullptr));
}

Try<> protect_kernel_settings() {
  ENTOMB_LET(const Fd settings, copy_mount(Step::proc, "/proc/sys", MOUNT_ATTR_RDONLY));
  return attach(Step::proc, settings.get(), "/proc/sys");
}

// Any remount drops a file system's unused directory entries. Without a flag for access times, it keeps those.
Try<> refresh_proc() {
  constexpr unsigned long flags = MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC;
  ENTOMB_TRY(check(Step::proc, ::mount(nullptr, "/proc", nullptr, flags, nullptr)));
  // The kernel never drops these two, and any job may touch them.
  for (const char* link : {"/proc/self", "/proc/thread-self"})
    ENTOMB_TRY(check(Step::proc, ::utimensat(AT_FDCWD, link, nullptr, AT_SYMLINK_NOFOLLOW)));
  return success();
}

// The source holds every layer of the store, so it gives way to an overlay of only those that are wanted. That one
// lasts as long as init, and remembers what has been looked up. So a resident init's jobs pay nothing for the depth.
Try<> Mounts::stack_layers(uint32_t index) {
  const std::string_view layers = &order_.text[order_.mounts[index].layers];
  ENTOMB_TRY(attach(Step::overlay, sources[index].get(), "/mnt"));
  ENTOMB_TRY(check(Step::overlay, ::chdir("/mnt")));
  const Text place(std::string_view(layers.begin(), std::ranges::find(layers, '/')));
  ENTOMB_TRY(mount_read_only_overlay(layers, place.c_str()));
  ENTOMB_LET(sources[index], copy_mount(Step::overlay, place.c_str(), MOUNT_ATTR_RDONLY));
  ENTOMB_TRY(check(Step::overlay, ::chdir("/")));
  return check(Step::overlay, ::umount2("/mnt", MNT_DETACH));
}

Try<> Mounts::prepare_root() {
  for (uint32_t i = 0; i < order_.mount_count; ++i) {
    if (order_.mounts[i].layers != 0) ENTOMB_TRY(for_item(i, stack_layers(i)));
  }
  if (order_.image < 0) return places_.survey(order_, {});
  const auto index = static_cast<uint32_t>(order_.image);
  const Fd image = std::move(sources[index]);
  ENTOMB_TRY(for_item(index, places_.survey(order_, image)));
  if (!order_.has_image_root()) return for_item(index, keep_image_of_places(places_, image));
  ENTOMB_TRY(for_item(index, prepare_image_root(order_, places_, image)));
  return order_.has_writable_root() ? success() : for_item(index, enter_read_only_image(places_));
}

Try<> Mounts::enter_writable_root() {
  if (!order_.has_writable_root()) return success();
  ENTOMB_TRY(mount_storage());
  return for_item(static_cast<uint32_t>(order_.image),
                  enter_writable_image(wire::root_changes, order_.users.may_gain()));
}

Try<> Mounts::store_sources() {
  if (order_.mount_count == 0) return success();
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", source_store, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  for (uint32_t i = 0; i < order_.mount_count; ++i) {
    if (order_.mounts[i].kind == MountKind::image) continue;
    const Text place(source_store, "/", i);
    ENTOMB_TRY(make_path(Step::root, place.c_str(), order_.mounts[i].folder));
    ENTOMB_TRY(attach(Step::root, std::exchange(sources[i], {}).get(), place.c_str()));
  }
  return success();
}

Try<> Mounts::fetch_sources() {
  for (uint32_t i = 0; i < order_.mount_count; ++i) {
    if (order_.mounts[i].kind == MountKind::image) continue;
    ENTOMB_LET(sources[i], open_file(Step::root, AT_FDCWD, Text(source_store, "/", i).c_str(), O_PATH));
  }
  return success();
}

// The folders that init makes are not the job's files.
Text Mounts::tmpfs_options(wire::WorkspaceCaps caps) const {
  const auto mounts = std::span(order_.mounts).first(order_.mount_count);
  const auto overlays = static_cast<uint64_t>(std::ranges::count(mounts, MountKind::overlay, &wire::Mount::kind));
  constexpr uint64_t root_and_shm = 2;
  const uint64_t of_init = root_and_shm + places_.count_files() + overlays * files_of_an_overlay;
  return Text("mode=700,size=", caps.bytes, ",nr_inodes=", caps.files + of_init);
}

unsigned long Mounts::tmpfs_flags() const { return MS_NODEV | (order_.users.may_gain() ? 0 : MS_NOSUID); }

Try<> Mounts::mount_storage() {
  if (order_.has_scratch()) {
    ENTOMB_TRY(attach(Step::workspace, sources[0].get(), storage));
  } else {
    const Text options = tmpfs_options(order_.workspace);
    ENTOMB_TRY(check(Step::workspace, ::mount("tmpfs", storage, "tmpfs", tmpfs_flags(), options.c_str())));
  }
  ENTOMB_TRY(check(Step::workspace, ::chdir(storage)));
  return places_.make();
}

Try<Fd> Mounts::make_overlay(uint32_t index, const Fd& source) const {
  const wire::Mount& mount = order_.mounts[index];
  const wire::Users& users = order_.users;
  const Text changes(index);
  const Text lower(index, "/lower");
  const Text upper = written_in(static_cast<int>(index));
  ENTOMB_TRY(make_overlay_folders(changes.view()));
  wire::Top top = mount.top;
  if (top.mode == 0) {
    struct stat status{};
    top = {users.uid, users.gid, mount.is_cache && ::fstat(source.get(), &status) == 0 ? status.st_mode : 0};
  }
  if (users.has_range) ENTOMB_TRY(check(Step::overlay, ::chown(upper.c_str(), top.uid, top.gid)));
  if (top.mode != 0) ENTOMB_TRY(check(Step::overlay, ::chmod(upper.c_str(), top.mode & 07777)));
  ENTOMB_TRY(attach(Step::overlay, source.get(), lower.c_str()));
  ENTOMB_TRY(mount_overlay(lower.view(), changes.view(), false));
  return copy_mount(Step::overlay, Text(index, "/merged").c_str(), 0, false);
}

Try<> Mounts::attach_source(uint32_t index) {
  Fd source = std::move(sources[index]);
  const wire::Mount& mount = order_.mounts[index];
  if (mount.kind == MountKind::scratch || mount.kind == MountKind::image) return success();
  ENTOMB_LET(const Fd target, open_target(order_, mount));
  if (mount.kind == MountKind::overlay) {
    ENTOMB_LET(source, make_overlay(index, source));
  }
  constexpr unsigned by_fds = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
  return check(Step::mount_target, ::syscall(SYS_move_mount, source.get(), "", target.get(), "", by_fds));
}

Try<Fd> Mounts::mount_all() {
  const char* const terminals = order_.users.has_range ? "ptmxmode=666,max=32,gid=5,mode=620" : "ptmxmode=666,max=32";
  ENTOMB_TRY(check(Step::root, ::mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, terminals)));
  if (order_.has_writable_root()) {
    ENTOMB_TRY(check(Step::workspace, ::chdir(storage)));
  } else {
    ENTOMB_TRY(mount_storage());
    // A scratch folder may be on a file system that cannot hold an overlay's changes, such as another overlay.
    ENTOMB_TRY(for_item(static_cast<uint32_t>(order_.image), places_.mount(kept_image, order_.has_scratch())));
  }
  ENTOMB_TRY(check(Step::workspace, ::mkdir("shm", 01777)));
  ENTOMB_TRY(check(Step::workspace, ::mount("shm", storage, nullptr, MS_BIND, nullptr)));
  for (uint32_t i = 0; i < order_.mount_count; ++i) ENTOMB_TRY(for_item(i, attach_source(i)));
  return open_file(Step::workspace, AT_FDCWD, ".", O_PATH);
}

Try<> Mounts::set_workspace_caps(wire::WorkspaceCaps caps) const {
  if (order_.has_scratch()) return success();
  const Text options = tmpfs_options(caps);
  return check(Step::workspace_caps, ::mount(nullptr, ".", nullptr, MS_REMOUNT | tmpfs_flags(), options.c_str()));
}

Text written_in(int overlay) {
  return overlay < 0 ? Text(wire::root_changes, "/upper") : Text(static_cast<uint64_t>(overlay), "/upper");
}

Try<> show_layers() { return check(Step::overlay, ::mount(".", wire::kept_layers, nullptr, MS_BIND, nullptr)); }

}  // namespace entomb::launcher
