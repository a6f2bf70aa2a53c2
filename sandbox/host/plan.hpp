#pragma once

#include <string>
#include <vector>

#include "core/job/request.hpp"

namespace entomb {

// Whether send_plan() cannot block: it reads no file, and the socket's buffer takes all of it.
bool plan_is_small(const Request& request);

// Sends a ready runner its limits, its command and its inputs, and tells it to go. Returns warnings. The runner's
// death is no error here, since init's report gives the cause.
Result<std::vector<std::string>> send_plan(const Request& request, int socket);

}  // namespace entomb
