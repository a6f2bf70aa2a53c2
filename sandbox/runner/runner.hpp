#pragma once

#include "sandbox/init/init.hpp"

namespace entomb::launcher {

// Confines the calling process, waits until `init` has made the mounts, reports the sandbox ready, waits for a plan,
// stages its inputs and executes its command. Returns only on failure.
Try<> become_command(Parts& parts, Handover& handover, int init);

}  // namespace entomb::launcher
