#pragma once

#include "core/dockerfile/build_plan.hpp"
#include "core/job/job_result.hpp"

namespace entomb {

// Why a step's job has failed, and what to do about it.
Error failure_of_step(const JobResult& result, const Request& request);

// The words that follow `entomb run` to open a shell as this RUN would have started, quoted for a shell.
std::string shell_before(const dockerfile::Run& run, const Request& request, const std::string& image);

}  // namespace entomb
