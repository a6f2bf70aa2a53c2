#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// Leaves the launcher's root for an overlay of `image`, and takes /dev, /proc and /sys along. With `layers`, which are
// beneath /tmp and as mount_overlay() wants them, the new root is writable, and /tmp comes along too.
Try<> enter_image_root(const wire::BuildOrder& order, const Fd& image, std::string_view layers);

// Makes /run, /var/tmp and their like writable in a read-only image, for one job, with what the image has in them. It
// must come before /home/job is mounted.
Try<> mount_runtime_folders(std::string_view layers);

}  // namespace entomb::launcher
