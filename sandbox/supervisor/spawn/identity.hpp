#pragma once

#include "core/base/result.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb {

// The host ids that jobs run under: the supervisor's own, or nobody's if it is root.
using JobIdentity = wire::Identity;

Result<JobIdentity> choose_job_identity();

}  // namespace entomb
