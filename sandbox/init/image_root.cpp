// An image is hostile. So all that Entomb adds to it goes into a layer on top, where a folder hides whatever link the
// image has in its place. No path that init writes to or mounts on passes through the image.

#include "sandbox/init/image_root.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "sandbox/init/runtime_folders.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

constexpr size_t longest_account_file = size_t{1} << 20;
constexpr const char* own_folders[] = {"dev", "etc", "home/job", "proc", "sys", "tmp", "workspace"};

// The job's line comes first, since the image may have given its id another name.
constexpr std::pair<const char*, const char*> accounts[] = {{"etc/passwd", "job:x:1000:1000::/home/job:/bin/sh\n"},
                                                            {"etc/group", "job:x:1000:\n"}};

// apt would check that it has really become another user.
constexpr const char* apt_folder = "etc/apt/apt.conf.d";
constexpr const char* apt_setting = "APT::Sandbox::User \"root\";\n";

// Writes `text`, and after it what `rest` holds, if that is a regular file.
Try<> write_setting(const char* path, std::string_view text, const Fd& rest = {}) {
  ENTOMB_LET(const Fd file, open_file(Step::root, AT_FDCWD, path, O_WRONLY | O_CREAT));
  ENTOMB_TRY(write_text(Step::root, file.get(), text));
  if (struct stat status{}; ::fstat(rest.get(), &status) < 0 || !S_ISREG(status.st_mode)) return success();
  off_t offset = 0;
  return check(Step::root, ::sendfile(file.get(), rest.get(), &offset, longest_account_file));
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
      ENTOMB_TRY(write_setting(path, line, open_in_mount(image, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT)));
  } else if (open_in_mount(image, apt_folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS)) {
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

}  // namespace

Try<> prepare_image_root(const wire::BuildOrder& order, const Fd& image) {
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", "/mnt", "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  for (const char* path : {"/mnt/top", "/mnt/image", "/mnt/root"}) ENTOMB_TRY(make_path(Step::root, path, true));
  ENTOMB_TRY(attach(Step::overlay, image.get(), "/mnt/image"));
  ENTOMB_TRY(check(Step::root, ::chdir("/mnt/top")));
  return fill_top_layer(order, image);
}

Try<> enter_image_root(std::string_view layers) {
  constexpr std::string_view lower = "/mnt/top:/mnt/image";
  if (layers.empty()) {
    ENTOMB_TRY(mount_read_only_overlay(lower, "/mnt/root"));
  } else {
    ENTOMB_TRY(mount_overlay(lower, layers));
    ENTOMB_TRY(show_overlay(layers, ".", "/mnt/root"));
  }
  ENTOMB_TRY(check(Step::root, ::chdir("/mnt/root")));
  for (const char* path : {"/dev", "/proc", "/sys"}) ENTOMB_TRY(take_along(path));
  ENTOMB_TRY(layers.empty() ? keep_runtime_layers("/mnt/top", "/mnt/image") : take_along("/tmp"));
  ENTOMB_TRY(check(Step::root, ::syscall(SYS_pivot_root, ".", ".")));
  return check(Step::root, ::umount2(".", MNT_DETACH));
}

}  // namespace entomb::launcher
