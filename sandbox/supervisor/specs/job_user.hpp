#pragma once

#include <string>

#include "sandbox/wire/wire.hpp"

namespace entomb {

// The user of a sandbox. A default one is `job`.
struct JobUser {
  wire::Users ids;
  std::string name;  // As the runner is to look it up. Empty for `job`.
  std::string home;  // If it is not empty, /home/job leads there.
  bool takes_home_from_account = false;
  // For a root that has neither other ids nor their pretence: why the host has no range, and the fix.
  std::string lack_of_ids;
};

}  // namespace entomb
