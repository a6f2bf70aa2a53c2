#pragma once

#include "sandbox/init/sandbox.hpp"
#include "sandbox/wire/runner.hpp"

// Lets the supervisor and its helpers reach a sandbox's files.
namespace entomb::launcher {

// Once every process is dead: the mount namespace, the workspace, the home and the root.
Try<std::array<Fd, 4>> open_files_at_end(const Sandbox& sandbox, const wire::CommandSpec& spec);

// While processes live: a copy of the mount namespace, in which none of them is, with the layers shown.
Try<Fd> copy_namespace_with_layers(const Sandbox& sandbox);

// For watching what a sandbox takes on disk: its user namespace and its /proc.
Try<std::array<Fd, 2>> open_for_watching(const Sandbox& sandbox);

}  // namespace entomb::launcher
