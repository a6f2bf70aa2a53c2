#include "sandbox/init/mounts.hpp"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <climits>
#include <cstring>

namespace entomb::launcher {
namespace {

using MountKind = wire::Mount::Kind;
using Origin = wire::Mount::Origin;

struct WritableFolder {
  const char* name;
  const char* path;
};

// One file system holds them all, so that one cap covers them. It is mounted at /tmp first, so /tmp comes last.
constexpr WritableFolder writable_folders[] = {
    {"workspace", "/workspace"}, {"home", "/home/job"}, {"shm", "/dev/shm"}, {"tmp", "/tmp"}};

Try<> for_mount(uint32_t index, Try<> outcome) {
  if (!outcome) outcome.error().index = index;
  return outcome;
}

Try<> open_source(const wire::Order& order, const wire::Mount& mount, Fd& source) {
  const uint64_t attributes =
      MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (mount.kind == MountKind::scratch ? 0 : MOUNT_ATTR_RDONLY);
  ENTOMB_LET(source, copy_tree(Step::mount_source, &order.text[mount.from], attributes));
  struct stat found{};
  ENTOMB_TRY(check(Step::mount_source, ::fstat(source.get(), &found)));
  if (mount.origin == Origin::host && (found.st_dev != mount.device || found.st_ino != mount.inode)) {
    return Failure{Step::mount_changed};
  }
  // Without AT_EACCESS this ignores the launcher's capabilities, so it answers for the job.
  return check(Step::mount_unreadable, ::faccessat(source.get(), "", mount.folder ? R_OK | X_OK : R_OK, AT_EMPTY_PATH));
}

// The layers go in the current folder, the root of the workspace's file system, which the job cannot reach.
Try<> attach_overlay(uint32_t index, const Fd& source, const char* target) {
  const Text lower("lower", index);
  const Text upper("upper", index);
  const Text work("work", index);
  for (const Text* layer : {&lower, &upper, &work}) ENTOMB_TRY(check(Step::overlay, ::mkdir(layer->c_str(), 0755)));
  ENTOMB_TRY(attach(Step::overlay, source.get(), lower.c_str()));
  const Text options("userxattr,volatile,lowerdir=", lower.view(), ",upperdir=", upper.view(),
                     ",workdir=", work.view());
  return check(Step::overlay, ::mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options.c_str()));
}

Try<> attach_source(const wire::Order& order, uint32_t index, Fd source) {
  const wire::Mount& mount = order.mounts[index];
  const char* const target = &order.text[mount.to];
  if (mount.kind == MountKind::scratch) return success();
  if (!mount.in_root) ENTOMB_TRY(make_mount_point(Step::mount_target, target, mount.folder));
  return mount.kind == MountKind::overlay ? attach_overlay(index, source, target)
                                          : attach(Step::mount_target, source.get(), target);
}

Try<Fd> mount_workspace(const wire::Order& order, const Sources& sources) {
  if (order.mount_count > 0 && order.mounts[0].kind == MountKind::scratch) {
    ENTOMB_TRY(attach(Step::workspace, sources[0].get(), "/tmp"));
  } else {
    const uint64_t inodes = order.workspace_files + std::size(writable_folders) + 1;
    const Text options("mode=700,size=", order.workspace_bytes, ",nr_inodes=", inodes);
    ENTOMB_TRY(check(Step::workspace, ::mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, options.c_str())));
  }
  ENTOMB_TRY(check(Step::workspace, ::chdir("/tmp")));
  for (const auto& [name, path] : writable_folders) {
    ENTOMB_TRY(check(Step::workspace, ::mkdir(name, 0755)));
    ENTOMB_TRY(check(Step::workspace, ::mount(name, path, nullptr, MS_BIND, nullptr)));
  }
  return open_file(Step::workspace, AT_FDCWD, ".", O_PATH);
}

}  // namespace

Try<Fd> copy_tree(Step step, const char* path, uint64_t attributes) {
  ENTOMB_LET(Fd tree,
             own(step, ::syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)));
  // Private, or what the host mounts there later would appear, writable.
  mount_attr change{.attr_set = attributes, .propagation = MS_PRIVATE};
  ENTOMB_TRY(
      check(step, ::syscall(SYS_mount_setattr, tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change)));
  return tree;
}

Try<> make_mount_point(Step step, const char* path, bool folder) {
  const auto make = [&] {
    return (folder ? ::mkdir(path, 0755) : ::mknod(path, S_IFREG | 0644, 0)) == 0 || errno == EEXIST;
  };
  if (make()) return success();
  std::array<char, PATH_MAX> above;
  for (size_t i = 1; path[i] != '\0' && i < above.size(); ++i) {
    above[i - 1] = path[i - 1];
    above[i] = '\0';
    if (path[i] == '/' && ::mkdir(above.data(), 0755) < 0 && errno != EEXIST) return Failure{step, errno};
  }
  return check(step, make() ? 0 : -1);
}

Try<> attach(Step step, int tree, const char* path) {
  return check(step,
               ::syscall(SYS_move_mount, tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS));
}

Try<> mount_proc(const char* path) {
  // The kernel insists on the access time flags of the /proc that is already there.
  struct statvfs present{};
  ENTOMB_TRY(check(Step::proc, ::statvfs("/proc", &present)));
  unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | (present.f_flag & (ST_NOATIME | ST_NODIRATIME));
  if ((present.f_flag & (ST_NOATIME | ST_RELATIME)) == 0) flags |= MS_STRICTATIME;
  return check(Step::proc, ::mount("proc", path, "proc", flags, nullptr));
}

Try<> open_sources(const wire::Order& order, PassedFds& fds, Roots& roots, Sources& sources) {
  size_t next_fd = 1;
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    const wire::Mount& mount = order.mounts[i];
    if (mount.origin == Origin::tree) {
      sources[i] = std::move(fds[next_fd++]);
      continue;
    }
    ENTOMB_TRY(mount.origin == Origin::host ? roots.enter_host() : for_mount(i, roots.visit(fds[next_fd++])));
    ENTOMB_TRY(for_mount(i, open_source(order, mount, sources[i])));
  }
  return success();
}

Try<Fd> mount_job(const wire::Order& order, Sources& sources) {
  ENTOMB_TRY(mount_proc("/proc"));
  // These show the host's boot arguments and the names of the user's keys.
  for (const char* secret : {"/proc/cmdline", "/proc/keys"}) {
    if (::mount("/dev/null", secret, nullptr, MS_BIND, nullptr) < 0 && errno != ENOENT)
      return Failure{Step::proc, errno};
  }
  ENTOMB_TRY(check(Step::root, ::mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,max=32")));
  ENTOMB_LET(Fd workspace, mount_workspace(order, sources));
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    ENTOMB_TRY(for_mount(i, attach_source(order, i, std::move(sources[i]))));
  }
  return workspace;
}

}  // namespace entomb::launcher
