#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// exec says ENOENT also for a program that exists, if a link on the way to it dangles or its interpreter is absent.
// This finds the path that is really missing, with the job's own rights. It leaves `missing` alone if `program` simply
// is not there.
void find_missing_path(const char* program, wire::FailedPath& missing);

}  // namespace entomb::launcher
