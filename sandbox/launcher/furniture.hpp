#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// Gives the current folder, a new root, the folders, links and files that every distribution has. All of it is made up.
Try<> furnish(const wire::BuildOrder& order);

}  // namespace entomb::launcher
