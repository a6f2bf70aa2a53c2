#pragma once

#include "core/base/result.hpp"

namespace entomb::cli {

// A duration ago, or a time in UTC. Gives nanoseconds since 1970.
Result<int64_t> parse_moment(std::string_view given);

}  // namespace entomb::cli
