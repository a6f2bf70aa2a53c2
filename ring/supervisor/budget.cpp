#include "ring/supervisor/budget.hpp"

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {

Budget Budget::needed_by(const Request& request, const Plan& plan) {
  constexpr size_t for_runner = fds_until_start + 2;  // And two pipes.
  constexpr size_t for_stdin = 2;                     // The pipe and its source.
  constexpr size_t for_terminal = 3;                  // To read, to write and to resize.
  constexpr size_t for_init = 1;                      // The control socket.

  Budget budget{.fds = for_runner};
  if (plan.has_stdin_pipe()) budget.fds += for_stdin;
  if (plan.has_terminal()) budget.fds += for_terminal;
  // An open sandbox's own runner is the spare one, and prints nothing.
  if (plan.kind != RequestKind::sandbox) budget.output_bytes = 2 * request.limits.kept_output().bytes;
  if (plan.kind == RequestKind::command) return budget;

  const StepNeeds steps = StepList(request, plan).needs;
  budget.give({1, for_init + steps.held_fds + steps.passing_fds, steps.output_bytes});
  if (steps.files || plan.storage == Plan::Storage::disk) budget.fds += SandboxFiles::most_fds;
  return budget;
}

}  // namespace entomb
