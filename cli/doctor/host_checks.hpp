#pragma once

#include "cli/doctor/findings.hpp"
#include "ring/loop/loop.hpp"

// The checks that need no job. No supervisor may be running.
namespace entomb::cli {

void check_kernel(Findings& findings);
// Returns no loop if io_uring is not to be had.
std::unique_ptr<Loop> check_io_uring(Findings& findings);
// Records only what is missing, since it takes a job to show that a limit holds.
void check_cgroups(Findings& findings);
// For when no job runs: tries each part of a sandbox by itself. `refusal` is why the job did not.
void check_sandbox_parts(Findings& findings, const Error& refusal);

}  // namespace entomb::cli
