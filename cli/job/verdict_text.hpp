#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/job/job_result.hpp"

namespace entomb::cli {

constexpr int exit_limit = 124;
constexpr int exit_refused = 125;
constexpr int exit_cancelled = 130;

int exit_status(const JobResult& result);

// Lines for the user: warnings, what was not collected, and the verdict unless the job's own exit code says all.
std::vector<std::string> explain(const JobResult& result, const Limits& limits, bool limits_are_known);

}  // namespace entomb::cli
