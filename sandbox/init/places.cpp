#include "sandbox/init/places.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>

#include "sandbox/system/folder.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {

struct Places::Wanted {
  const char* path;
  mode_t mode;
  bool is_users = false;  // It belongs to the sandbox's user, unless the image has given it to another, or to all.
  // A link in its place stays, since that usually leads to another of these folders, or to /tmp.
  bool is_optional = false;
  bool is_added = true;  // To an image that lacks it.
  bool is_mounted = true;
  bool starts_empty = false;
};

namespace {

Fd open_plain_folder(const Fd& image, const char* path) {
  errno = ENOENT;
  return image ? open_in_mount(image, path, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS) : Fd();
}

// Nearly every image has an empty /run/lock, which a blank /run has too.
bool holds_nothing(const Fd& folder, bool may_hold_lock) {
  const auto check_is_usual = [&](const char* name) -> Try<> {
    const Fd lock = may_hold_lock && std::string_view(name) == "lock" ? open_plain_folder(folder, name) : Fd();
    if (lock && holds_nothing(lock, false)) return success();
    return Failure{Step::root, ENOTEMPTY};
  };
  return ::flistxattr(folder.get(), nullptr, 0) <= 0 && for_each_name(Step::root, folder.get(), check_is_usual);
}

}  // namespace

Try<> Places::survey(const wire::BuildOrder& order, const Fd& image) {
  users_ = order.users;
  is_fork_ = order.is_fork;
  has_writable_root_ = order.has_writable_root();
  is_layer_ = order.open || order.image >= 0;
  if (order.is_bare) return success();
  ENTOMB_TRY(add({.path = "tmp", .mode = 01777}, image));
  ENTOMB_TRY(add({.path = "workspace", .mode = 0755, .is_users = true, .starts_empty = order.blank_workspace}, image));
  if (order.home == 0 || !has_writable_root_) {
    const char* const home = order.home == 0 ? "home/job" : &order.text[order.home + 1];
    ENTOMB_TRY(add({.path = home, .mode = 0755, .is_users = true}, image));
  }
  if (!order.has_image_root() || has_writable_root_) return success();
  constexpr Wanted for_runtimes[] = {{.path = "run", .mode = 0755, .is_optional = true},
                                     {.path = "run/lock", .mode = 01777, .is_optional = true, .is_mounted = false},
                                     {.path = "var/tmp", .mode = 01777, .is_optional = true},
                                     {.path = "var/lock", .mode = 01777, .is_optional = true, .is_added = false},
                                     {.path = "var/run", .mode = 0755, .is_optional = true, .is_added = false}};
  for (const Wanted& wanted : for_runtimes) ENTOMB_TRY(add(wanted, image));
  return success();
}

Try<> Places::add(const Wanted& wanted, const Fd& image) {
  const Fd found = open_plain_folder(image, wanted.path);
  if (!found && wanted.is_optional && (errno != ENOENT || !wanted.is_added)) return success();
  if (!found && errno == EACCES) return Failure{Step::mount_unreadable, errno};
  if (is_layer_) add_parents(wanted.path, image);

  struct stat status{};
  if (found) ENTOMB_TRY(check(Step::root, ::fstat(found.get(), &status)));
  const auto [uid, gid] = owner_inside(status);
  Folder& folder = folders_[count_++];
  folder = {Text(wanted.path), wanted.mode, uid, gid};
  if (found && (wanted.is_users || has_writable_root_)) folder.mode = status.st_mode & 07777;
  const bool keeps_owner = found && (is_fork_ || folder.uid != 0 || (status.st_mode & S_IWOTH) != 0);
  if (!users_.has_range || (wanted.is_users && !keeps_owner && users_.uid != 0)) {
    folder.uid = users_.uid;
    folder.gid = users_.gid;
  }
  const bool is_blank = !found || wanted.starts_empty || holds_nothing(found, folder.path.view() == "run");
  if (wanted.is_mounted) folder.use = is_blank ? Use::blank : Use::merged;
  folder.is_optional = wanted.is_optional;
  folder.is_in_image = static_cast<bool>(found);
  folder.is_as_in_image =
      found && folder.mode == (status.st_mode & 07777) && folder.uid == status.st_uid && folder.gid == status.st_gid;
  return success();
}

void Places::add_parents(std::string_view path, const Fd& image) {
  for (size_t end = path.find('/'); end != std::string_view::npos; end = path.find('/', end + 1)) {
    const Text parent(std::string_view(path.begin(), path.begin() + end));
    if (std::ranges::any_of(folders(), [&](const Folder& known) { return known.path.view() == parent.view(); }))
      continue;
    struct stat status{.st_mode = 0755};
    if (const Fd found = open_plain_folder(image, parent.c_str())) ::fstat(found.get(), &status);
    const auto [uid, gid] = owner_inside(status);
    folders_[count_++] = {parent, status.st_mode & 07777, uid, gid};
  }
}

bool Places::needs_image() const { return std::ranges::count(folders(), Use::merged, &Folder::use) > 0; }

Try<> Places::make_folder(const Folder& folder, std::string_view above) const {
  const Text path = above.empty() ? in_changes(folder) : Text(above, "/", folder.path.view());
  if (::mkdir(path.c_str(), folder.mode) < 0) return errno == EEXIST ? success() : check(Step::workspace, -1);
  if (users_.has_range && (folder.uid != 0 || folder.gid != 0))
    ENTOMB_TRY(check(Step::workspace, ::chown(path.c_str(), folder.uid, folder.gid)));
  return (folder.mode & S_ISGID) == 0 ? success() : check(Step::workspace, ::chmod(path.c_str(), folder.mode));
}

Text Places::in_changes(const Folder& folder) const {
  if (is_layer_) return Text(wire::root_changes, "/upper/", folder.path.view());
  std::string_view name = folder.path.view();
  name.remove_prefix(name.rfind('/') + 1);
  return Text(name);
}

Try<> Places::make_mount_points() const {
  for (const Folder& folder : folders()) ENTOMB_TRY(make_folder(folder, "."));
  return success();
}

// Before Linux 6.6, an overlay on tmpfs cannot rename a folder into one that it has merged.
Try<> Places::hide_blank_ones() const {
  for (const Folder& folder : folders()) {
    if (folder.use == Use::on_the_way) ENTOMB_TRY(make_folder(folder, "."));
    if (folder.use == Use::blank && folder.is_in_image)
      ENTOMB_TRY(check(Step::root, ::mknod(folder.path.c_str(), S_IFCHR, 0)));
  }
  return success();
}

// The overlay shows the image's own folder, with all its attributes, wherever that will do.
bool Places::is_made(const Folder& folder) const {
  const auto lies_in_it = [&](const Folder& other) {
    return other.path.view().starts_with(Text(folder.path.view(), "/").view());
  };
  return folder.use != Use::merged || !folder.is_as_in_image || std::ranges::any_of(folders(), lies_in_it);
}

Try<> Places::make() const {
  if (has_own_overlay()) {
    ENTOMB_TRY(make_overlay_folders(wire::root_changes));
  } else if (is_layer_) {
    ENTOMB_TRY(make_path(Step::workspace, Text(wire::root_changes, "/upper").c_str(), true));
  }
  for (const Folder& folder : folders()) {
    if (is_made(folder)) ENTOMB_TRY(make_folder(folder, {}));
  }
  return success();
}

uint64_t Places::count_files() const {
  const auto made = std::ranges::count_if(folders(), [this](const Folder& folder) { return is_made(folder); });
  const uint64_t around_them = has_own_overlay() ? files_of_an_overlay : is_layer_ ? 2 : 0;
  return static_cast<uint64_t>(made) + around_them;
}

// A blank folder is mounted without the overlay, which never looks there.
Try<> Places::mount(const char* image, bool may_go_without_overlay) const {
  const Try<> overlay = needs_image() ? mount_overlay(image, wire::root_changes, users_.may_gain()) : success();
  for (const Folder& folder : folders()) {
    if (folder.use == Use::on_the_way) continue;
    const Text target("/", folder.path.view());
    if (folder.use == Use::blank) {
      ENTOMB_TRY(
          check(Step::workspace, ::mount(in_changes(folder).c_str(), target.c_str(), nullptr, MS_BIND, nullptr)));
    } else if (overlay) {
      ENTOMB_TRY(show_overlay(wire::root_changes, folder.path.view(), target.c_str()));
    } else if (!folder.is_optional || !may_go_without_overlay || overlay.error().error != EINVAL) {
      return overlay;
    }
  }
  return success();
}

}  // namespace entomb::launcher
