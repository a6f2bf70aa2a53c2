#pragma once

#include "core/job/permit.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

namespace entomb {

// A helper takes its principal and its waivers from `parent`, the request that it works for.
HelperJob helper_for(const Request& parent, const HelperLimits& limits, std::vector<std::string> argv);

// One that runs a bash script of Entomb's, which may use the functions of helper.sh. `arguments` begin with the
// script's name.
HelperJob script_job(const Request& parent, const HelperLimits& limits, std::string_view script,
                     std::vector<std::string> arguments);

}  // namespace entomb
