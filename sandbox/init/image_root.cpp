// An image is hostile. So all that Entomb adds to it goes into a layer on top, where a folder hides whatever link the
// image has in its place. No path that init writes to or mounts on passes through the image.

#include "sandbox/init/image_root.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/base/accounts.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

constexpr std::string_view lower_layers = "/mnt/top:/mnt/image";

// The job's line comes first, since the image may have given its id another name.
constexpr std::pair<const char*, const char*> accounts[] = {{"etc/passwd", "job:x:1000:1000::/home/job:/bin/sh\n"},
                                                            {"etc/group", "job:x:1000:\n"}};

// Without a range of ids, apt cannot become another user.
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

Try<> write_settings(const wire::BuildOrder& order, const Fd& image) {
  const wire::Users& users = order.users;
  for (const char* path : {"/etc/hosts", "/etc/hostname"}) {
    ENTOMB_LET(const Fd launchers, open_file(Step::root, AT_FDCWD, path, O_RDONLY));
    ENTOMB_TRY(write_setting(path + 1, "", launchers));
  }
  ENTOMB_TRY(write_setting("etc/resolv.conf", order.intercepted ? wire::resolver_settings : ""));
  if (users.is_job()) {
    for (const auto& [path, line] : accounts)
      ENTOMB_TRY(write_setting(path, line, open_in_mount(image, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT)));
  } else if (!users.has_range && open_in_mount(image, apt_folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS)) {
    ENTOMB_TRY(make_path(Step::root, apt_folder, true));
    ENTOMB_TRY(write_setting(Text(apt_folder, "/00entomb").c_str(), apt_setting));
  }
  return success();
}

// In the current folder.
Try<> fill_top_layer(const wire::BuildOrder& order, const Places& places, const Fd& image) {
  const bool has_owners = order.users.has_range;
  for (const char* path : {"dev", "proc", "sys"}) ENTOMB_TRY(make_path(Step::root, path, true));
  ENTOMB_TRY(make_path_like(Step::root, "etc", true, image, has_owners));
  ENTOMB_TRY(order.has_writable_root() ? places.hide_blank_ones() : places.make_mount_points());
  if (order.home != 0) {
    ENTOMB_TRY(make_path_like(Step::root, "home", true, image, has_owners));
    ENTOMB_TRY(check(Step::root, ::symlink(&order.text[order.home], "home/job")));
  }
  ENTOMB_TRY(write_settings(order, image));
  // One that cannot be made is reported when it is mounted on.
  for (const wire::Mount& mount : std::span(order.mounts).first(order.mount_count)) {
    if (mount.in_image)
      (void)make_path_like(Step::mount_target, &order.text[mount.to + 1], mount.folder, image, has_owners);
  }
  return success();
}

Try<> keep_image(const Fd& image) {
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", "/home/job", "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  ENTOMB_TRY(make_path(Step::root, kept_image, true));
  return attach(Step::root, image.get(), kept_image);
}

Try<> move_into_new_root() {
  ENTOMB_TRY(check(Step::root, ::chdir("/mnt/root")));
  for (const char* path : {"/dev", "/proc", "/sys"})
    ENTOMB_TRY(check(Step::root, ::mount(path, path + 1, nullptr, MS_BIND | MS_REC, nullptr)));
  ENTOMB_TRY(check(Step::root, ::syscall(SYS_pivot_root, ".", ".")));
  return check(Step::root, ::umount2(".", MNT_DETACH));
}

}  // namespace

Try<> prepare_image_root(const wire::BuildOrder& order, const Places& places, const Fd& image) {
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", "/mnt", "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  for (const char* path : {"/mnt/top", "/mnt/image", "/mnt/root"}) ENTOMB_TRY(make_path(Step::root, path, true));
  ENTOMB_TRY(attach(Step::overlay, image.get(), "/mnt/image"));
  ENTOMB_TRY(check(Step::root, ::chdir("/mnt/top")));
  return fill_top_layer(order, places, image);
}

// The root itself will not do as the places' lower layer, since overlays nest only two deep.
Try<> enter_read_only_image(const Places& places) {
  ENTOMB_TRY(mount_read_only_overlay(lower_layers, "/mnt/root"));
  ENTOMB_LET(const Fd image, places.needs_image() ? copy_mount(Step::root, "/mnt/image", MOUNT_ATTR_RDONLY) : Fd());
  ENTOMB_TRY(move_into_new_root());
  return image ? keep_image(image) : success();
}

Try<> enter_writable_image(std::string_view changes, bool allows_setuid) {
  ENTOMB_TRY(mount_overlay(lower_layers, changes, allows_setuid, "/mnt/root"));
  return move_into_new_root();
}

Try<> keep_image_of_places(const Places& places, const Fd& image) {
  return places.needs_image() ? keep_image(image) : success();
}

}  // namespace entomb::launcher
