#pragma once

#include "sandbox/launcher/root.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {

using Sources = std::array<Fd, wire::max_mounts>;

// A detached copy of the mounts at and beneath `path`, with these MOUNT_ATTR flags added throughout.
Try<Fd> copy_tree(Step step, const char* path, uint64_t attributes);

// Makes `path` and the folders above it, where they are missing.
Try<> make_mount_point(Step step, const char* path, bool folder);
Try<> attach(Step step, int tree, const char* path);

// Mounts the caller's own PID namespace at `path`.
Try<> mount_proc(const char* path);

// In the launcher, which it moves between mount namespaces: opens each of the order's sources.
Try<> open_sources(const wire::Order& order, PassedFds& fds, Roots& roots, Sources& sources);

// In init: adds what is the job's own to its copy of the root. Returns the root of the workspace's file system.
Try<Fd> mount_job(const wire::Order& order, Sources& sources);

}  // namespace entomb::launcher
