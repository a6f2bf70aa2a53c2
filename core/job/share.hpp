#pragma once

#include <cstdint>
#include <string>

namespace entomb {

// Who a job queues as.
struct Share {
  std::string name;
  size_t most_running = SIZE_MAX;
};

}  // namespace entomb
