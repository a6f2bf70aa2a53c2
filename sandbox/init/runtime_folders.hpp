#pragma once

#include "sandbox/system/system.hpp"

// /run, /var/tmp and their like, where programs keep sockets, locks and temporary files. On a read-only image each job
// gets writable ones of its own, which start with what the image has there.
namespace entomb::launcher {

// As many as mount_runtime_folders() makes for itself in the workspace, whether by an overlay or not.
constexpr uint64_t files_of_runtime_folders = 5;

// Once for each init: the first in the image's top layer, and the second in the root that is made of the two layers.
// Each takes that to be the current folder.
Try<> add_runtime_folders(const Fd& image);
Try<> keep_runtime_layers(const char* top, const char* image);

// For each job, before /home/job is mounted. `layers` is as mount_overlay() wants it.
Try<> mount_runtime_folders(std::string_view layers);

}  // namespace entomb::launcher
