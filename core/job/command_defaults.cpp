#include "core/job/command_defaults.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

void hint_at_working_folder(const Request& request, const CommandDefaults& defaults, JobResult& result) {
  if (!request.cwd.empty() || job_path(defaults.cwd) == workspace_path) return;
  const bool missed_inputs = !request.inputs.empty() && !result.succeeded();
  if (!missed_inputs && (request.collect.empty() || !result.artifacts.empty())) return;
  result.warnings.push_back(formatted(
      "it started in the image's WorkingDir, {}, but inputs and collected files are in {}; --cwd . starts there",
      quote(defaults.cwd), workspace_path));
}

}  // namespace entomb
