#pragma once

#include "cli/measure/report.hpp"

namespace entomb::cli {

// A row for each command: a bar to its median wall time, and a dot for each run. For a scan, scan_as_svg().
std::string measures_as_svg(const std::vector<Measured>& all);

// A line for each command through its median wall times, against the scanned parameter, and a dot for each run.
std::string scan_as_svg(const std::vector<Measured>& all);

}  // namespace entomb::cli
