#pragma once

#include <map>
#include <string>

#include "core/job/job_result.hpp"

namespace entomb {

// What a sandbox's image and user give its commands, unless they say otherwise.
struct CommandDefaults {
  std::map<std::string, std::string> env;
  std::string cwd;
  std::vector<std::string> argv;  // Only for a job.
};

// Whoever gives inputs or collects files expects to start beside them. So if that has gone wrong, this adds a warning.
void hint_at_working_folder(const Request& request, const CommandDefaults& defaults, JobResult& result);

}  // namespace entomb
