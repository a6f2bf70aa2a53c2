// Refuses a job that needs a control which this host cannot enforce.

#include "core/base/format.hpp"
#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"

namespace entomb {
namespace {

class CheckHost final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan&) { return StepNeeds(); }

 private:
  void begin() override {
    const Result<> checked = check();
    checked ? done() : fail(Verdict::refused, checked.error());
  }

  Result<> check() {
    ENTOMB_TRY(services().launcher.ensure_running());
    context_.missing = services().launcher.missing_controls();
    const auto pids = context_.missing.find(Control::pids);
    if (plan().kind == RequestKind::sandbox && pids != context_.missing.end()) {
      return make_error(ErrorCode::control_unavailable,
                        "an open sandbox needs the pids controller, to find each command's processes, so that cannot "
                        "be waived: {}",
                        pids->second.cause())
          .with_fix(pids->second.fix);
    }
    return check_command(context_.main);
  }

  Result<> check_command(Command& command) override {
    return settle_controls(command.request(), context_.missing, command.result());
  }
};

}  // namespace

constinit const StepKind steps::check_host = StepKind::of<CheckHost>("setup");

}  // namespace entomb
