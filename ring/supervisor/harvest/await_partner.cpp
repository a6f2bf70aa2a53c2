// Waits for a job's partner to end, and puts its result into the job's.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class AwaitPartner final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    if (!plan.partner) return std::nullopt;
    return StepNeeds();
  }

 private:
  void begin() override {
    if (!context_.partnership) return done();
    context_.partnership->await([this] {
      context_.partners_files = context_.partnership->take_files();
      done();
    });
  }
};

}  // namespace

constinit const StepKind steps::await_partner = StepKind::of<AwaitPartner>("partner");

}  // namespace entomb
