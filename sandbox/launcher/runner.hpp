#pragma once

#include "sandbox/launcher/init.hpp"

namespace entomb::launcher {

// Confines the calling process, reports the sandbox ready, waits for a plan, stages its inputs and executes its
// command. Returns only on failure.
Try<> become_command(Parts& parts, Handover& handover);

}  // namespace entomb::launcher
