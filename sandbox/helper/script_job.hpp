#pragma once

#include "core/job/permit.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

namespace entomb {

// A helper that runs one of Entomb's bash scripts, which may use the functions of helper.sh. `arguments` begin with the
// script's name. It takes its principal and its waivers from `parent`, the request that it works for.
HelperJob script_job(const Request& parent, const HelperLimits& limits, std::string_view script,
                     std::vector<std::string> arguments);

}  // namespace entomb
