#pragma once

#include "cli/doctor/trial_jobs.hpp"

namespace entomb::cli {

// Tries what only some jobs use. Without one of these, a default job still runs.
void check_features(TrialJobs& jobs);

}  // namespace entomb::cli
