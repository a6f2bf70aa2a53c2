#pragma once

#include <optional>

#include "core/store/store_options.hpp"

namespace entomb {

struct SupervisorOptions {
  size_t concurrency = 1;
  bool build_ahead = true;
  // For the kept output of all running jobs. Unset: half of the host's memory.
  std::optional<Size> output_memory;
  // For checkouts that are kept for later jobs. Unset: an eighth of the host's memory.
  std::optional<Size> checkout_cache;
  StoreOptions store;
  // For each of getting a job from the queue to exec, and collecting its files.
  Duration phase_limit = std::chrono::minutes(10);
  // File descriptors that the supervisor leaves to the program around it.
  size_t spare_fds = 16;
};

}  // namespace entomb
