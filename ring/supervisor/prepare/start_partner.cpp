// Starts a job's partner, whose sandbox is then prepared beside the job's.

#include "ring/supervisor/budget.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class StartPartner final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    if (!plan.partner) return std::nullopt;
    constexpr size_t for_joining = 10;  // Both ends of the gate, and of up to four pipes.
    const Budget partner = Budget::needed_by(*request.partner, *plan.partner);
    return StepNeeds{.held_fds = partner.fds + for_joining, .output_bytes = partner.output_bytes};
  }

 private:
  void begin() override {
    context_.partnership = std::make_unique<Partnership>(services(), context_.main);
    const Result<> started = context_.partnership->start();
    started ? done() : fail(Verdict::refused, started.error());
  }

  void note_cancel() override {
    if (context_.partnership) context_.partnership->cancel();
  }
};

}  // namespace

constinit const StepKind steps::start_partner = StepKind::of<StartPartner>("partner");

}  // namespace entomb
