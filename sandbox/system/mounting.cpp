#include "sandbox/system/mounting.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace entomb::launcher {
namespace {

// Without xino, files have the device of their layer and folders that of the overlay, so `du -x` and its like skip the
// files. "auto" would turn it off in a user namespace.
constexpr std::string_view overlay_options = "userxattr,xino=on,lowerdir=";

}  // namespace

Try<Fd> copy_mount(Step step, const char* path, uint64_t attributes, bool with_submounts) {
  const unsigned depth = with_submounts ? AT_RECURSIVE : 0;
  ENTOMB_LET(Fd mount,
             own(step, ::syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | depth)));
  // Private, or what the host mounts there later would appear, writable.
  mount_attr change{.attr_set = attributes, .propagation = MS_PRIVATE};
  ENTOMB_TRY(
      check(step, ::syscall(SYS_mount_setattr, mount.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change)));
  return mount;
}

Fd open_in_mount(const Fd& mount, const char* path, int flags, uint64_t resolve) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC), .resolve = resolve | RESOLVE_NO_MAGICLINKS};
  return Fd(static_cast<int>(::syscall(SYS_openat2, mount.get(), path, &how, sizeof how)));
}

Try<> make_path(Step step, const char* path, bool folder) {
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

std::pair<uid_t, gid_t> owner_inside(const struct stat& status) {
  constexpr uid_t unmapped = 65534;
  return {status.st_uid == unmapped ? 0 : status.st_uid, status.st_gid == unmapped ? 0 : status.st_gid};
}

Try<> make_path_like(Step step, const char* path, bool folder, const Fd& model, bool has_owners) {
  if (!model && !has_owners) return make_path(step, path, folder);
  const size_t size = std::strlen(path);
  if (size >= PATH_MAX) return Failure{step, ENAMETOOLONG};
  std::array<char, PATH_MAX> start{};
  struct stat status{};  // Of the last folder that was passed.
  for (size_t end = 1; end <= size; ++end) {
    start[end - 1] = path[end - 1];
    if (end < size ? path[end] != '/' : !folder) continue;
    if (::stat(start.data(), &status) == 0) continue;
    status.st_mode = 0755;
    const Fd found = model ? open_in_mount(model, start.data(), O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS) : Fd();
    if (found) ENTOMB_TRY(check(step, ::fstat(found.get(), &status)));
    const auto [uid, gid] = owner_inside(status);
    ENTOMB_TRY(check(step, ::mkdir(start.data(), 0)));
    if (has_owners) ENTOMB_TRY(check(step, ::chown(start.data(), uid, gid)));
    ENTOMB_TRY(check(step, ::chmod(start.data(), status.st_mode & 07777)));
  }
  return folder ? success() : make_path(step, path, false);
}

Try<> attach(Step step, int mount, const char* path) {
  return check(step,
               ::syscall(SYS_move_mount, mount, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS));
}

Try<> make_read_only(Step step, const char* path) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  return check(step, ::syscall(SYS_mount_setattr, AT_FDCWD, path, 0, &change, sizeof change));
}

Try<> make_overlay_folders(std::string_view changes) {
  for (const char* name : {"", "/lower", "/upper", "/work", "/merged"})
    ENTOMB_TRY(check(Step::overlay, ::mkdir(Text(changes, name).c_str(), 0755)));
  return success();
}

Try<> mount_overlay(std::string_view lower, std::string_view changes, bool allows_setuid, const char* target) {
  const Text merged(changes, "/merged");
  const Text options(overlay_options, lower, ",volatile,upperdir=", changes, "/upper,workdir=", changes, "/work");
  const unsigned long flags = MS_NODEV | (allows_setuid ? 0 : MS_NOSUID);
  return check(Step::overlay,
               ::mount("overlay", target != nullptr ? target : merged.c_str(), "overlay", flags, options.c_str()));
}

Try<> show_overlay(std::string_view changes, std::string_view folder, const char* target) {
  return check(Step::mount_target,
               ::mount(Text(changes, "/merged/", folder).c_str(), target, nullptr, MS_BIND, nullptr));
}

Try<> mount_read_only_overlay(std::string_view lower, const char* target) {
  std::array<char, 4096> options{};  // The kernel reads one page.
  if (overlay_options.size() + lower.size() >= options.size()) return Failure{Step::overlay, E2BIG};
  std::ranges::copy(lower, std::ranges::copy(overlay_options, options.data()).out);
  return check(Step::overlay, ::mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV | MS_RDONLY, options.data()));
}

Try<> mount_proc(const char* path) {
  // The kernel insists on the access time flags of the /proc that is already there.
  struct statvfs present{};
  ENTOMB_TRY(check(Step::proc, ::statvfs("/proc", &present)));
  unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | (present.f_flag & (ST_NOATIME | ST_NODIRATIME));
  if ((present.f_flag & (ST_NOATIME | ST_RELATIME)) == 0) flags |= MS_STRICTATIME;
  return check(Step::proc, ::mount("proc", path, "proc", flags, nullptr));
}

}  // namespace entomb::launcher
