#pragma once

#include "cli/doctor/findings.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb::cli {

// Runs the doctor's jobs, one at a time.
class TrialJobs {
 public:
  TrialJobs(Findings& findings, Loop& loop, Supervisor& supervisor)
      : findings(findings), loop_(loop), supervisor_(supervisor) {}

  JobResult submit(const Request& request, RequestKind kind = RequestKind::job, const std::string& sandbox = {});
  // Under sh, unless the script is empty and the request has an argv. It waives every limit but `kept`, so that one
  // which is missing does not get the blame for another.
  JobResult run(std::string script, Request request = {}, std::optional<Control> kept = {});
  // Gives the command's result, or the sandbox's if that did not open.
  JobResult run_in_open_sandbox(std::string script);
  // `fix` is for a job that ran and failed. A refusal brings its own.
  void judge(std::string_view name, const JobResult& result, std::string shown, std::string fix);

  Findings& findings;

 private:
  Loop& loop_;
  Supervisor& supervisor_;
};

std::string describe_end(const JobResult& result);

}  // namespace entomb::cli
