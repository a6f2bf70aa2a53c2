#pragma once

#include "core/base/result.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb {

// The host ids that jobs run under: the supervisor's own, or nobody's if it is root, and a range for further users.
struct JobIdentity : wire::Identity {
  // Why it has none, and the fix.
  [[nodiscard]] Error lack_of_range() const;

  bool has_looked_for_range = false;
};

// For an ordinary user, taking a range costs more than a short job does.
Result<JobIdentity> choose_job_identity(bool wants_range = true);

}  // namespace entomb
