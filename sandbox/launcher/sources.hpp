#pragma once

#include "sandbox/init/mounts.hpp"
#include "sandbox/launcher/root.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {

// Opens the source of each of the order's mounts. It moves the launcher between mount namespaces.
Try<> open_sources(const wire::BuildOrder& order, PassedFds& fds, Roots& roots, MountSources& sources);

}  // namespace entomb::launcher
