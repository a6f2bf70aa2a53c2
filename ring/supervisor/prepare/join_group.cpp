// Gives a sandbox its name and its address in its group.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class JoinGroup final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    return plan.network == Plan::Network::group ? std::optional(StepNeeds()) : std::nullopt;
  }

 private:
  void begin() override {
    const Result<uint16_t> number = context_.need_network().join_group();
    if (!number) return fail(Verdict::refused, number.error());
    context_.spec.member = number.value();
    done();
  }
};

}  // namespace

constinit const StepKind steps::join_group = StepKind::of<JoinGroup>("setup");

}  // namespace entomb
