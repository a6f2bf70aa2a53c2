#include "sandbox/init/runtime_folders.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

#include "sandbox/system/folder.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

struct RuntimeFolder {
  const char* path;
  const char* blank_name;  // In the workspace, where it is not part of an overlay.
  mode_t mode;
  bool is_needed = true;       // It is added to an image that lacks it.
  bool is_mount_point = true;  // If not, it lies in one that is.
};

// In most images the last two are links into /run.
constexpr RuntimeFolder runtime_folders[] = {
    {.path = "run", .blank_name = "run", .mode = 0755},
    {.path = "run/lock", .blank_name = "run/lock", .mode = 01777, .is_mount_point = false},
    {.path = "var/tmp", .blank_name = "var_tmp", .mode = 01777},
    {.path = "var/lock", .blank_name = "var_lock", .mode = 01777, .is_needed = false},
    {.path = "var/run", .blank_name = "var_run", .mode = 0755, .is_needed = false}};
static_assert(std::size(runtime_folders) == files_of_runtime_folders);

// The root's two layers stay in a file system here, which the job's home covers. The root itself will not do as a lower
// layer: overlays nest only two deep, and the store may be on one.
constexpr const char* layer_store = "/home/job";
constexpr const char* kept_top = "/home/job/top";
constexpr const char* kept_image = "/home/job/image";  // Only if it has something in these folders.

// Then the top layer hides whatever link the image may have there.
bool is_folder_of(const char* top, std::string_view path) {
  return ::access(Text(top, "/", path, "/").c_str(), F_OK) == 0;
}

// Whether it holds nothing that a blank one would lack, not even a mount point.
bool is_blank(const RuntimeFolder& folder, const char* top) {
  if (!is_folder_of(top, folder.path)) return true;
  const Try<Fd> listing = open_file(Step::root, AT_FDCWD, folder.path, O_RDONLY | O_DIRECTORY);
  const auto check_is_usual = [&](std::string_view name) -> Try<> {
    if (std::string_view(folder.path) == "run" && name == "lock" && is_folder_of(top, "run/lock")) return success();
    return Failure{Step::root, ENOTEMPTY};
  };
  return listing && for_each_name(Step::root, listing.value().get(), check_is_usual);
}

Try<> make_with_mode(const char* path, mode_t mode) {
  ENTOMB_TRY(make_path(Step::root, path, true));
  return check(Step::root, ::chmod(path, mode));
}

Try<> keep_layer(const char* layer, const char* place) {
  ENTOMB_LET(const Fd copy, copy_mount(Step::root, layer, MOUNT_ATTR_RDONLY));
  ENTOMB_TRY(make_path(Step::root, place + 1, true));
  return attach(Step::root, copy.get(), place + 1);
}

Try<> make_blank_folders(std::string_view layers) {
  for (const RuntimeFolder& folder : runtime_folders)
    ENTOMB_TRY(check(Step::workspace, ::mkdir(Text(layers, "/merged/", folder.blank_name).c_str(), folder.mode)));
  return success();
}

}  // namespace

// A link in such a folder's place stays, since it usually leads to another of them, or to /tmp.
Try<> add_runtime_folders(const Fd& image) {
  for (const RuntimeFolder& folder : runtime_folders) {
    const Fd found = open_in_mount(image, folder.path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (found || (errno == ENOENT && folder.is_needed)) ENTOMB_TRY(make_with_mode(folder.path, folder.mode));
  }
  return success();
}

Try<> keep_runtime_layers(const char* top, const char* image) {
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", layer_store + 1, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700")));
  ENTOMB_TRY(keep_layer(top, kept_top));
  // An overlay takes longer, and each one writes a line to the kernel's log.
  if (std::ranges::all_of(runtime_folders, [&](const RuntimeFolder& folder) { return is_blank(folder, top); }))
    return success();
  return keep_layer(image, kept_image);
}

Try<> mount_runtime_folders(std::string_view layers) {
  const bool is_overlay = ::access(kept_image, F_OK) == 0;
  ENTOMB_TRY(is_overlay ? mount_overlay(Text(kept_top, ":", kept_image).view(), layers) : make_blank_folders(layers));
  for (const RuntimeFolder& folder : runtime_folders) {
    if (!folder.is_mount_point || !is_folder_of(kept_top, folder.path)) continue;
    ENTOMB_TRY(show_overlay(layers, is_overlay ? folder.path : folder.blank_name, Text("/", folder.path).c_str()));
  }
  return success();
}

}  // namespace entomb::launcher
