#pragma once

#include <string>

#include "core/text/units.hpp"

namespace entomb {

struct StoreOptions {
  std::string state;  // The state folder. It is not touched until the store is used.
  Size capacity = gibibytes(10);
  Duration retention = std::chrono::days(7);
  Size image_capacity = gibibytes(100);  // Of images and caches together.
  Size largest_cache = gibibytes(10);
};

}  // namespace entomb
