#pragma once

#include "cli/arguments.hpp"

namespace entomb::cli {

// The id of the job that has `name` as its id, its key or the start of its id, on the command's server or in its state
// folder. If there is none it gives `name` back, since files and audit events outlast a job's record.
Result<std::string> id_of_job(const Arguments& arguments, const std::string& name);

}  // namespace entomb::cli
