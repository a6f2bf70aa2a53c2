#pragma once

#include "sandbox/runner/runner.hpp"

namespace entomb::launcher {

// For a command that init traces, and that has stopped at the first instruction of its program. Lets it go, into the
// dump that its runner was given. Init itself reads nothing of that.
Try<> enter_dump(pid_t command, const Handover::Dump& dump);

}  // namespace entomb::launcher
