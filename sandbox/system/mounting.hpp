#pragma once

#include <sys/stat.h>

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// A detached copy of the mounts at and beneath `path`, with these MOUNT_ATTR flags added throughout.
Try<Fd> copy_mount(Step step, const char* path, uint64_t attributes, bool with_submounts = true);

// With these RESOLVE flags, and through no link of /proc. If it fails, errno says why.
Fd open_in_mount(const Fd& mount, const char* path, int flags, uint64_t resolve);

// Makes `path` and the folders above it, where they are missing.
Try<> make_path(Step step, const char* path, bool folder);
// The same, but each new folder has the mode and the owner that it has in `model`, which may have no fd. One that is
// not there has the owner of the folder above. Without `has_owners` all belong to the caller.
Try<> make_path_like(Step step, const char* path, bool folder, const Fd& model, bool has_owners);
// An owner that the caller's namespace lacks, as in a folder of the host, counts as root.
std::pair<uid_t, gid_t> owner_inside(const struct stat& status);
Try<> attach(Step step, int mount, const char* path);
// One mount, without those beneath it.
Try<> make_read_only(Step step, const char* path);

// Makes the folder `changes`, with lower, upper, work and merged in it.
Try<> make_overlay_folders(std::string_view changes);
// Those five, four that overlayfs makes in `work`, and its attributes, which tmpfs counts as one more.
constexpr uint64_t files_of_an_overlay = 10;
// Unless there is a target, the overlay is mounted on `merged`.
Try<> mount_overlay(std::string_view lower, std::string_view changes, bool allows_setuid, const char* target = nullptr);
// Mounts one folder of that overlay at `target` too.
Try<> show_overlay(std::string_view changes, std::string_view folder, const char* target);
Try<> mount_read_only_overlay(std::string_view lower, const char* target);

// Mounts the caller's own PID namespace at `path`.
Try<> mount_proc(const char* path);

}  // namespace entomb::launcher
