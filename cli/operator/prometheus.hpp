#pragma once

#include "core/text/json.hpp"

namespace entomb::cli {

// The answer to `stats` with `usage`, in Prometheus's text format.
std::string prometheus_text(const json::object& stats);

}  // namespace entomb::cli
