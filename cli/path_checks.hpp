#pragma once

#include "cli/arguments.hpp"
#include "core/job/request.hpp"

// In a project, `node_modules` or `results` could be a link to the user's home. So a path that the user gives may not
// pass through a link of the Project, unless it is only read, and leads to one of the project's ordinary files.
namespace entomb::cli {

// The paths that the command line itself reads and writes.
Result<> refuse_project_links(const Arguments& arguments);
// The host paths of a request, which it leaves as they are.
Result<> refuse_project_links(Request& request);

// What the flags give the job to work on.
std::vector<std::string> named_trees(const Arguments& arguments);

}  // namespace entomb::cli
