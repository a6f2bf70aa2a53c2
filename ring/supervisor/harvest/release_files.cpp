// Drops the job's files on a worker, so that their memory is free and a scratch folder gone by the time of the result.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class ReleaseFiles final : public Step {
 public:
  using Step::Step;
  // A helper's files live on with whoever started it.
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    if (plan.role == Plan::Role::helper) return std::nullopt;
    return StepNeeds();
  }

 private:
  void begin() override {
    const bool has_any = context_.files || context_.partners_files || context_.patch || context_.scratch;
    auto drop = [files = std::move(context_.files), of_partner = std::move(context_.partners_files),
                 patch = std::move(context_.patch), volumes = std::move(context_.volumes),
                 scratch = std::move(context_.scratch)](const std::stop_token&) { return true; };
    work_ = services().workers.start_if(has_any, std::move(drop), [this](bool) { done(); }, request().principal);
  }
};

}  // namespace

constinit const StepKind steps::release_files = StepKind::of<ReleaseFiles>("finish");

}  // namespace entomb
