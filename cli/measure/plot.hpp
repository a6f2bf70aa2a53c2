#pragma once

#include "cli/measure/report.hpp"

namespace entomb::cli {

// A row for each command: a bar to its median wall time, and a dot for each run.
std::string measures_as_svg(const std::vector<Measured>& all);

}  // namespace entomb::cli
