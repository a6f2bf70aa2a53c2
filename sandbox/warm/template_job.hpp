#pragma once

#include "core/job/job_result.hpp"
#include "sandbox/supervisor/specs/command_spec.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"
#include "sandbox/wire/warm.hpp"

// A template is a fork of an interpreter that has imported some modules, frozen into a dump. A helper job makes it.
namespace entomb {

// How a job with `warm` is to start.
struct WarmStart {
  std::shared_ptr<const Fd> dump;
  std::string why_cold;  // If there is no dump.
};

// Whether this processor has the code that starts a job from a dump.
bool can_thaw();

// For a request whose plan is to start warm. `attachments` are those of its sandbox. The helper lacks the freezer's
// files, which are the same for all, and too large to copy and hash for each job that only looks a template up.
HelperJob template_job(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments,
                       Size most_bytes, const std::optional<Limits>& ceilings);
std::string template_key(const HelperJob& job, const std::vector<SandboxSpec::Attachment>& attachments);
// Makes that helper ready to run.
void add_freezer(HelperJob& job);

struct TemplateOutcome {
  std::string why_cold;     // Empty if the helper has made a dump.
  bool is_lasting = false;  // Whether another try would end the same way.
};

// An error if the modules cannot be preloaded.
Result<TemplateOutcome> read_template_outcome(const JobResult& helper);
// It can block.
Result<Fd> open_dump(const SandboxFiles& helpers_files);

std::string_view describe(wire::ColdStart reason);
std::string cold_start_warning(std::string_view reason);

}  // namespace entomb
