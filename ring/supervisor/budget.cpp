#include "ring/supervisor/budget.hpp"

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

constexpr size_t for_runner = Budget::fds_until_start + 2;  // And two pipes.
constexpr size_t for_stdin = 2;                             // The pipe and its source.
constexpr size_t for_terminal = 3;                          // To read, to write and to resize.
constexpr size_t for_init = 1;                              // The control socket.

}  // namespace

// At its end, its files take the place of its spare runner.
size_t Budget::fds_while_open(const Request& request, const Plan& plan) {
  const size_t for_scratch = plan.storage == Plan::Storage::memory ? 0 : 2;
  return for_runner + for_stdin + for_init + for_scratch + StepList(request, plan).needs.held_fds;
}

Budget Budget::needed_by(const Request& request, const Plan& plan) {
  Budget budget{.fds = for_runner};
  if (plan.has_stdin_pipe()) budget.fds += for_stdin;
  if (plan.has_terminal()) budget.fds += for_terminal;
  // An open sandbox's own runner is the spare one, and prints nothing.
  if (plan.kind != RequestKind::sandbox) budget.output_bytes = 2 * request.limits.kept_output().bytes;
  if (plan.kind == RequestKind::command) return budget;

  const StepNeeds steps = StepList(request, plan).needs;
  budget.give({1, for_init + steps.held_fds + steps.passing_fds, steps.output_bytes});
  if (steps.files || plan.storage != Plan::Storage::memory) budget.fds += SandboxFiles::most_fds;
  return budget;
}

}  // namespace entomb
