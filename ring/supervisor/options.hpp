#pragma once

#include <optional>

#include "core/store/store_options.hpp"

namespace entomb {

struct SupervisorOptions {
  size_t concurrency = 1;
  bool build_ahead = true;
  // For the kept output of all running jobs. Unset: half of the memory that the program may use.
  std::optional<Size> output_memory;
  // For checkouts that are kept for later jobs. Unset: an eighth of the memory that jobs may use.
  std::optional<Size> checkout_cache;
  StoreOptions store;
  // For each of getting a job from the queue to exec, and collecting its files.
  Duration phase_limit = std::chrono::minutes(10);
  // File descriptors that the supervisor leaves to the program around it.
  size_t spare_fds = 16;
  // For all jobs together, their files and cached checkouts included. Unset: the limit of the cgroup that the program
  // is in, if there is one, less an eighth or 32 MiB for the program itself.
  std::optional<Size> total_memory;
  // If false, nothing that has served a job serves another, and no checkout is kept unless `checkout_cache` is set.
  bool reuse = true;
  // If true, it takes no range of ids, so no sandbox has more users than one. An ordinary user's starts sooner.
  bool single_id = false;
  // "http://USER:PASSWORD@HOST:PORT". Unless it is empty, connections to public addresses go through that proxy.
  std::string upstream_proxy;
};

}  // namespace entomb
