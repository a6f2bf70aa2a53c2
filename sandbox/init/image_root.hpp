#pragma once

#include "sandbox/init/places.hpp"

namespace entomb::launcher {

// Where a sandbox whose root is read-only has its image's files, for the places that start with some. The home covers
// it.
constexpr const char* kept_image = "/home/job/image";

// Puts `image` into the launcher's root, with a layer of Entomb's own files to go above it.
Try<> prepare_image_root(const wire::BuildOrder& order, const Places& places, const Fd& image);

// Each leaves the launcher's root for an overlay of those two, and takes /dev, /proc and /sys along. The second has its
// changes in the folder `changes`, which is as mount_overlay() wants it.
Try<> enter_read_only_image(const Places& places);
Try<> enter_writable_image(std::string_view changes, bool allows_setuid);

// For an image that holds only places, and leaves the rest of the root to the launcher.
Try<> keep_image_of_places(const Places& places, const Fd& image);

}  // namespace entomb::launcher
