// An image is hostile. So all that Entomb adds to it goes into a layer on top, where a folder hides whatever link the
// image has in its place. No path that init writes to or mounts on passes through the image.

#include "sandbox/init/image_root.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

constexpr size_t longest_account_file = size_t{1} << 20;
constexpr const char* own_folders[] = {"dev", "etc", "home/job", "proc", "sys", "tmp", "workspace"};

// Where programs keep sockets, locks and temporary files. In most images the last two are links into /run.
struct RuntimeFolder {
  const char* path;
  mode_t mode;
  bool is_needed;       // It is added to an image that lacks it.
  bool is_mount_point;  // If not, it lies in one that is.
};
constexpr RuntimeFolder runtime_folders[] = {{"run", 0755, true, true},
                                             {"run/lock", 01777, true, false},
                                             {"var/tmp", 01777, true, true},
                                             {"var/lock", 01777, false, true},
                                             {"var/run", 0755, false, true}};

// A read-only root keeps its two layers here, for each job's overlay of the runtime folders. The job's home covers
// them. The root itself will not do as a lower layer: overlays nest only two deep, and the store may be on one.
constexpr const char* kept_top = "/home/job/top";
constexpr const char* kept_image = "/home/job/image";

// The job's line comes first, since the image may have given its id another name.
constexpr std::pair<const char*, const char*> accounts[] = {{"etc/passwd", "job:x:1000:1000::/home/job:/bin/sh\n"},
                                                            {"etc/group", "job:x:1000:\n"}};

// apt would check that it has really become another user.
constexpr const char* apt_folder = "etc/apt/apt.conf.d";
constexpr const char* apt_setting = "APT::Sandbox::User \"root\";\n";

Fd open_in_image(const Fd& image, const char* path, int flags, uint64_t resolve) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC), .resolve = resolve | RESOLVE_NO_MAGICLINKS};
  return Fd(static_cast<int>(::syscall(SYS_openat2, image.get(), path, &how, sizeof how)));
}

// Writes `text`, and after it what `rest` holds, if that is a regular file.
Try<> write_setting(const char* path, std::string_view text, const Fd& rest = {}) {
  ENTOMB_LET(const Fd file, open_file(Step::root, AT_FDCWD, path, O_WRONLY | O_CREAT));
  ENTOMB_TRY(write_text(Step::root, file.get(), text));
  if (struct stat status{}; ::fstat(rest.get(), &status) < 0 || !S_ISREG(status.st_mode)) return success();
  off_t offset = 0;
  return check(Step::root, ::sendfile(file.get(), rest.get(), &offset, longest_account_file));
}

// A link in such a folder's place stays, since it usually leads to another of them, or to /tmp.
Try<> add_runtime_folders(const Fd& image) {
  for (const RuntimeFolder& folder : runtime_folders) {
    const Fd found = open_in_image(image, folder.path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (!found && !(errno == ENOENT && folder.is_needed)) continue;
    ENTOMB_TRY(make_path(Step::root, folder.path, true));
    ENTOMB_TRY(check(Step::root, ::chmod(folder.path, folder.mode)));
  }
  for (const char* path : {kept_top, kept_image}) ENTOMB_TRY(make_path(Step::root, path + 1, true));
  return success();
}

// In the current folder.
Try<> fill_top_layer(const wire::BuildOrder& order, const Fd& image) {
  for (const char* path : own_folders) ENTOMB_TRY(make_path(Step::root, path, true));
  for (const char* path : {"/etc/hosts", "/etc/hostname"}) {
    ENTOMB_LET(const Fd launchers, open_file(Step::root, AT_FDCWD, path, O_RDONLY));
    ENTOMB_TRY(write_setting(path + 1, "", launchers));
  }
  ENTOMB_TRY(write_setting("etc/resolv.conf", ""));
  if (!order.as_root) {
    ENTOMB_TRY(add_runtime_folders(image));
    for (const auto& [path, line] : accounts)
      ENTOMB_TRY(write_setting(path, line, open_in_image(image, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT)));
  } else if (open_in_image(image, apt_folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS)) {
    ENTOMB_TRY(make_path(Step::root, apt_folder, true));
    ENTOMB_TRY(write_setting(Text(apt_folder, "/00entomb").c_str(), apt_setting));
  }
  // One that cannot be made is reported when it is mounted on.
  for (const wire::Mount& mount : std::span(order.mounts).first(order.mount_count)) {
    if (mount.in_image) (void)make_path(Step::mount_target, &order.text[mount.to + 1], mount.folder);
  }
  return success();
}

Try<> take_along(const char* path) {
  return check(Step::root, ::mount(path, path + 1, nullptr, MS_BIND | MS_REC, nullptr));
}

Try<> keep_layer(const char* layer, const char* place) {
  ENTOMB_LET(const Fd copy, copy_tree(Step::root, layer, MOUNT_ATTR_RDONLY));
  return attach(Step::root, copy.get(), place + 1);
}

}  // namespace

Try<> enter_image_root(const wire::BuildOrder& order, const Fd& image, std::string_view layers) {
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", "/mnt", "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  for (const char* path : {"/mnt/top", "/mnt/image", "/mnt/root"}) ENTOMB_TRY(make_path(Step::root, path, true));
  ENTOMB_TRY(attach(Step::overlay, image.get(), "/mnt/image"));
  ENTOMB_TRY(check(Step::root, ::chdir("/mnt/top")));
  ENTOMB_TRY(fill_top_layer(order, image));

  constexpr std::string_view lower = "/mnt/top:/mnt/image";
  if (layers.empty()) {
    ENTOMB_TRY(mount_read_only_overlay(lower, "/mnt/root"));
  } else {
    ENTOMB_TRY(mount_overlay(lower, layers));
    ENTOMB_TRY(show_overlay(layers, ".", "/mnt/root"));
  }
  ENTOMB_TRY(check(Step::root, ::chdir("/mnt/root")));
  for (const char* path : {"/dev", "/proc", "/sys"}) ENTOMB_TRY(take_along(path));
  if (layers.empty()) {
    ENTOMB_TRY(keep_layer("/mnt/top", kept_top));
    ENTOMB_TRY(keep_layer("/mnt/image", kept_image));
  } else {
    ENTOMB_TRY(take_along("/tmp"));
  }
  ENTOMB_TRY(check(Step::root, ::syscall(SYS_pivot_root, ".", ".")));
  return check(Step::root, ::umount2(".", MNT_DETACH));
}

Try<> mount_runtime_folders(std::string_view layers) {
  ENTOMB_TRY(mount_overlay(Text(kept_top, ":", kept_image).view(), layers));
  for (const RuntimeFolder& folder : runtime_folders) {
    if (!folder.is_mount_point || ::access(Text(kept_top, "/", folder.path, "/").c_str(), F_OK) < 0) continue;
    ENTOMB_TRY(show_overlay(layers, folder.path, Text("/", folder.path).c_str()));
  }
  return success();
}

}  // namespace entomb::launcher
