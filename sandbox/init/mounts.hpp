#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// A folder of the root that covers /proc/1, since init's own figures would tell of the jobs that it served before.
constexpr const char* init_stand_in = "/sys/fs/.closed/init";

// A detached mount for each of an order's mounts.
using MountSources = std::array<Fd, wire::max_mounts>;

// A source can be attached only once. So a resident init stores the sources in its mount namespace, and from each copy
// of that fetches them again.
Try<> store_sources(const wire::BuildOrder& order, MountSources& sources);
Try<> fetch_sources(const wire::BuildOrder& order, MountSources& sources);

// Once for each init.
Try<> mount_own_proc();
// The kernel lets uid 0 change the settings of its own namespaces, with no capability.
Try<> protect_kernel_settings();
// If the order has an image, that takes the place of the launcher's root. A read-only one does so at once. Root may
// write to its image, so each of its jobs enters an overlay of its own, before the runner is forked.
Try<> prepare_root(const wire::BuildOrder& order, MountSources& sources);
Try<> enter_writable_root(const wire::BuildOrder& order, const MountSources& sources);
// Makes /proc forget what has been looked up in it, since each file there is dated by its first lookup.
Try<> refresh_proc();

// Adds what else is the sandbox's own to its copy of the root. Returns the root of the workspace's file system.
Try<Fd> mount_sandbox(const wire::BuildOrder& order, MountSources& sources);

// The folder that has what a job wrote to an overlay, or with -1 to a workspace that is none. The path starts from the
// root of the workspace's file system.
Text written_in(int overlay);

// At wire::kept_layers, once every process is dead.
Try<> show_layers();

// Changes the caps of a workspace that mount_sandbox() has made.
Try<> set_workspace_caps(const wire::BuildOrder& order, wire::WorkspaceCaps caps);

}  // namespace entomb::launcher
