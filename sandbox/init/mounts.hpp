#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// A detached mount for each of an order's mounts.
using MountSources = std::array<Fd, wire::max_mounts>;

// Adds what is the sandbox's own to its copy of the root. Returns the root of the workspace's file system.
Try<Fd> mount_sandbox(const wire::BuildOrder& order, MountSources& sources);

// Changes the caps of a workspace that mount_sandbox() has made.
Try<> set_workspace_caps(const wire::BuildOrder& order, wire::WorkspaceCaps caps);

}  // namespace entomb::launcher
