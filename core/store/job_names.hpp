#pragma once

#include "core/store/records.hpp"

namespace entomb {

// Also for another principal's job.
Error unknown_job(const std::string& name);

bool is_whole_id(std::string_view name);

// The id of the job that a user means by `name`, among those that a JobQuery for that name has found.
Result<std::string> job_meant_by(const std::string& name, const std::vector<JobRecord>& candidates);

}  // namespace entomb
