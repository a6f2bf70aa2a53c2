#pragma once

#include <sys/types.h>

#include "core/base/result.hpp"

namespace entomb {

// The host ids that jobs run under: the supervisor's own, or nobody's if it is root.
struct JobIdentity {
  uid_t uid = 0;
  gid_t gid = 0;
  bool privileged = false;  // The supervisor is root.
};

Result<JobIdentity> choose_job_identity();

}  // namespace entomb
