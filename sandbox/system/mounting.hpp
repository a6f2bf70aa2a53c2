#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// A detached copy of the mounts at and beneath `path`, with these MOUNT_ATTR flags added throughout.
Try<Fd> copy_mount(Step step, const char* path, uint64_t attributes, bool with_submounts = true);

// With these RESOLVE flags, and through no link of /proc. If it fails, errno says why.
Fd open_in_mount(const Fd& mount, const char* path, int flags, uint64_t resolve);

// Makes `path` and the folders above it, where they are missing.
Try<> make_path(Step step, const char* path, bool folder);
Try<> attach(Step step, int mount, const char* path);
// One mount, without those beneath it.
Try<> make_read_only(Step step, const char* path);

// `layers` has the folders upper, work and merged. The overlay is mounted on the last.
Try<> mount_overlay(std::string_view lower, std::string_view layers);
// Mounts one folder of that overlay at `target` too.
Try<> show_overlay(std::string_view layers, std::string_view folder, const char* target);
Try<> mount_read_only_overlay(std::string_view lower, const char* target);

// Mounts the caller's own PID namespace at `path`.
Try<> mount_proc(const char* path);

}  // namespace entomb::launcher
