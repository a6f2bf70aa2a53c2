#pragma once

#include "core/job/job_result.hpp"

namespace entomb {

// tmpfs keeps no count of the writes that it refused, so a workspace that was full for a moment leaves only the failed
// program's complaint. If a failed job's output ends with one, this adds a warning. The job can forge that, so
// `limits_hit` never depends on it.
void hint_at_full_workspace(const Request& request, JobResult& result);

// For a root that has no other ids to change to. `lack` says why, and is empty if it has.
void hint_at_lack_of_ids(const std::string& lack, JobResult& result);

}  // namespace entomb
