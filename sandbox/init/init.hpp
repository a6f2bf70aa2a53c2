#pragma once

#include "sandbox/init/sandbox.hpp"

namespace entomb::launcher {

// Becomes PID 1 of the sandbox's namespaces. When it exits, the kernel kills every process in them.
[[noreturn]] void become_init(Sandbox& sandbox);

}  // namespace entomb::launcher
