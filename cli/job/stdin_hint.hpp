#pragma once

#include <optional>
#include <string>

#include "core/job/job_result.hpp"

namespace entomb::cli {

// A job has no stdin unless it is given one. If the user seems to have expected this program's own to reach the job,
// this says how to pass it on.
std::optional<std::string> hint_at_stdin(const Request& request, const JobResult& result);

}  // namespace entomb::cli
