#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Of one entry of the host's /etc, copies into ./etc the files that programs in /usr need and that hold no secret. A
// copy costs something once for each template, where a mount would cost something for each sandbox.
Try<> copy_if_public(const Fd& etc, const char* name);

}  // namespace entomb::launcher
