#pragma once

#include "cli/arguments.hpp"
#include "core/text/json.hpp"

namespace entomb::cli {

// The job flags as the fields of a request, so that one reader and one validation serve both.
Result<json::object> job_fields(const Arguments& arguments);

}  // namespace entomb::cli
