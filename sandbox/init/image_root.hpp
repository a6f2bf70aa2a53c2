#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// Puts `image` into the launcher's root, with a layer of Entomb's own files to go above it.
Try<> prepare_image_root(const wire::BuildOrder& order, const Fd& image);

// Leaves the launcher's root for an overlay of those two, and takes /dev, /proc and /sys along. With `layers`, which
// are beneath /tmp and as mount_overlay() wants them, the new root is writable, and /tmp comes along too.
Try<> enter_image_root(std::string_view layers);

}  // namespace entomb::launcher
