#include "sandbox/init/mounts.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sandbox/init/image_root.hpp"
#include "sandbox/init/runtime_folders.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

using MountKind = wire::Mount::Kind;

// Each job's own terminals cover it.
constexpr const char* source_store = "/dev/pts";

struct WritableFolder {
  const char* name;
  const char* path;
  mode_t mode;
};

// One file system holds them all, so that one cap covers them. It is mounted at /tmp first, so /tmp comes last.
constexpr WritableFolder writable_folders[] = {
    {"workspace", "/workspace", 0755}, {"home", "/home/job", 0755}, {"shm", "/dev/shm", 01777}, {"tmp", "/tmp", 01777}};

// In the root of the workspace's file system, which is the current folder, and which the job cannot reach.
constexpr const char* layers_folder = "layers";
constexpr const char* layer_names[] = {"/lower", "/upper", "/work", "/merged"};
// Overlayfs makes four in `work`, and tmpfs counts the attributes that it sets as a fifth.
constexpr uint64_t files_of_overlayfs = 5;
static_assert(files_of_runtime_folders == files_of_overlayfs);

Try<Text> make_layers(uint32_t index) {
  const Text layers(layers_folder, "/", index);
  for (const char* name : layer_names) ENTOMB_TRY(make_path(Step::overlay, Text(layers.view(), name).c_str(), true));
  return layers;
}

Try<> attach_overlay(uint32_t index, const Fd& source, const char* target) {
  ENTOMB_LET(const Text layers, make_layers(index));
  const Text lower(layers.view(), "/lower");
  ENTOMB_TRY(attach(Step::overlay, source.get(), lower.c_str()));
  ENTOMB_TRY(mount_overlay(lower.view(), layers.view()));
  return show_overlay(layers.view(), ".", target);
}

// What an earlier job or an image has put into a mounted folder could lead the next mount over the sandbox's own.
Try<> check_is_plain(const char* target) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  ENTOMB_TRY(own(Step::mount_target, ::syscall(SYS_openat2, AT_FDCWD, target, &how, sizeof how)));
  return success();
}

Try<> attach_source(const wire::BuildOrder& order, uint32_t index, Fd source) {
  const wire::Mount& mount = order.mounts[index];
  const char* const target = &order.text[mount.to];
  if (mount.kind == MountKind::scratch || mount.kind == MountKind::image) return success();
  if (!mount.in_root && !mount.in_image) ENTOMB_TRY(make_path(Step::mount_target, target, mount.folder));
  if (order.plain_targets) ENTOMB_TRY(check_is_plain(target));
  return mount.kind == MountKind::overlay ? attach_overlay(index, source, target)
                                          : attach(Step::mount_target, source.get(), target);
}

bool has_scratch(const wire::BuildOrder& order) {
  return order.mount_count > 0 && order.mounts[0].kind == MountKind::scratch;
}

bool has_writable_root(const wire::BuildOrder& order) { return order.as_root && order.image >= 0; }

// The folders that init makes are not the job's files.
Text tmpfs_options(const wire::BuildOrder& order, wire::WorkspaceCaps caps) {
  const auto mounts = std::span(order.mounts).first(order.mount_count);
  const auto overlays = static_cast<uint64_t>(std::ranges::count(mounts, MountKind::overlay, &wire::Mount::kind) +
                                              (order.image >= 0 ? 1 : 0));
  const uint64_t for_layers = overlays == 0 ? 0 : 1 + overlays * (1 + std::size(layer_names) + files_of_overlayfs);
  return Text("mode=700,size=", caps.bytes, ",nr_inodes=", caps.files + 1 + std::size(writable_folders) + for_layers);
}

Try<> mount_workspace_system(const wire::BuildOrder& order, const MountSources& sources) {
  if (has_scratch(order)) {
    ENTOMB_TRY(attach(Step::workspace, sources[0].get(), "/tmp"));
  } else {
    const Text options = tmpfs_options(order, order.workspace);
    ENTOMB_TRY(check(Step::workspace, ::mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, options.c_str())));
  }
  return success();
}

Try<> open_runtime_folders(const wire::BuildOrder& order) {
  ENTOMB_LET(const Text layers, make_layers(static_cast<uint32_t>(order.image)));
  const Try<> mounted = for_item(static_cast<uint32_t>(order.image), mount_runtime_folders(layers.view()));
  // A scratch folder may be on a file system that cannot hold an overlay's changes, such as another overlay.
  if (!mounted && has_scratch(order) && mounted.error().error == EINVAL) return success();
  return mounted;
}

Try<Fd> mount_workspace(const wire::BuildOrder& order, const MountSources& sources) {
  if (!has_writable_root(order)) ENTOMB_TRY(mount_workspace_system(order, sources));
  ENTOMB_TRY(check(Step::workspace, ::chdir("/tmp")));
  if (order.image >= 0 && !has_writable_root(order)) ENTOMB_TRY(open_runtime_folders(order));
  for (const auto& [name, path, mode] : writable_folders) {
    ENTOMB_TRY(check(Step::workspace, ::mkdir(name, mode)));
    ENTOMB_TRY(check(Step::workspace, ::mount(name, path, nullptr, MS_BIND, nullptr)));
  }
  return open_file(Step::workspace, AT_FDCWD, ".", O_PATH);
}

}  // namespace

Try<> store_sources(const wire::BuildOrder& order, MountSources& sources) {
  if (order.mount_count == 0) return success();
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", source_store, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    if (order.mounts[i].kind == MountKind::image) continue;
    const Text place(source_store, "/", i);
    ENTOMB_TRY(make_path(Step::root, place.c_str(), order.mounts[i].folder));
    ENTOMB_TRY(attach(Step::root, std::exchange(sources[i], {}).get(), place.c_str()));
  }
  return success();
}

Try<> fetch_sources(const wire::BuildOrder& order, MountSources& sources) {
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    if (order.mounts[i].kind == MountKind::image) continue;
    ENTOMB_LET(sources[i], open_file(Step::root, AT_FDCWD, Text(source_store, "/", i).c_str(), O_PATH));
  }
  return success();
}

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

Try<> prepare_root(const wire::BuildOrder& order, MountSources& sources) {
  if (order.image < 0) return success();
  const auto index = static_cast<uint32_t>(order.image);
  const Fd image = std::move(sources[index]);
  ENTOMB_TRY(for_item(index, prepare_image_root(order, image)));
  return has_writable_root(order) ? success() : for_item(index, enter_image_root({}));
}

Try<> enter_writable_root(const wire::BuildOrder& order, const MountSources& sources) {
  if (!has_writable_root(order)) return success();
  const auto index = static_cast<uint32_t>(order.image);
  ENTOMB_TRY(mount_workspace_system(order, sources));
  ENTOMB_TRY(check(Step::workspace, ::chdir("/tmp")));
  ENTOMB_LET(const Text layers, make_layers(index));
  return for_item(index, enter_image_root(Text("/tmp/", layers.view()).view()));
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

Try<Fd> mount_sandbox(const wire::BuildOrder& order, MountSources& sources) {
  ENTOMB_TRY(check(Step::root, ::mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,max=32")));
  ENTOMB_LET(Fd workspace, mount_workspace(order, sources));
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    ENTOMB_TRY(for_item(i, attach_source(order, i, std::move(sources[i]))));
  }
  return workspace;
}

Text written_in(int overlay) {
  return overlay < 0 ? Text("workspace") : Text(layers_folder, "/", static_cast<uint64_t>(overlay), "/upper");
}

Try<> show_layers() {
  return check(Step::overlay, ::mount(layers_folder, wire::kept_layers, nullptr, MS_BIND | MS_REC, nullptr));
}

// The current folder is still the root of the workspace's file system.
Try<> set_workspace_caps(const wire::BuildOrder& order, wire::WorkspaceCaps caps) {
  if (has_scratch(order)) return success();
  constexpr unsigned long flags = MS_REMOUNT | MS_NOSUID | MS_NODEV;
  return check(Step::workspace_caps, ::mount(nullptr, ".", nullptr, flags, tmpfs_options(order, caps).c_str()));
}

}  // namespace entomb::launcher
