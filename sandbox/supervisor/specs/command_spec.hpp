#pragma once

#include <string>
#include <vector>

#include "sandbox/supervisor/specs/sources.hpp"

namespace entomb {

// Whether send_plan() cannot block: it reads no file, and the socket's buffer takes all of it.
bool plan_is_small(const Request& request);

// Sends a ready runner its limits, its command and its inputs, and tells it to go. Returns warnings. The runner's
// death is no error here, since init's report gives the cause.
Result<std::vector<std::string>> send_plan(const Request& request, const FileAccess& file_access, bool keep_files,
                                           int socket);

// The field that a plan's input number stands for.
std::string input_field(const Request& request, uint32_t index);

}  // namespace entomb
