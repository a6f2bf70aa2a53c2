#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Makes each of wire::watch_calls once, to no effect. Every init inherits the keeper's seccomp filters.
Try<> try_watch_calls();

}  // namespace entomb::launcher
