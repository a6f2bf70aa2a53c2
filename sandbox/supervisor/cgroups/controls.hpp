#pragma once

#include "core/job/job_result.hpp"
#include "sandbox/supervisor/cgroups/cgroups.hpp"

namespace entomb {

// Fills in `enforced` and `waived`, or fails if the request needs a control that is missing and not waived.
// A waiver only permits: a control that the host has is enforced all the same.
Result<> settle_controls(const Request& request, const MissingControls& missing, JobResult& result);

}  // namespace entomb
