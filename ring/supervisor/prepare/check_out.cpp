// Gets the commit that a job's `repo` names, from the cache or from a helper.

#include "ring/supervisor/prepare/fetching.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class CheckOut final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    if (!request.repo) return std::nullopt;
    return StepNeeds{.held_fds = SandboxFiles::most_fds, .passing_fds = fds_for_fetch(is_remote(request.repo->url))};
  }

 private:
  void begin() override {
    if (plan().root == Plan::Root::fork) return done();  // It has its origin's.
    Command& main = context_.main;
    const auto take = [this, &main](Result<Checkout> checkout, std::vector<NetworkUse> network) {
      note_fetch(main, std::move(network));
      if (!checkout) return fail(verdict_of_fetch(checkout.error()), checkout.error());
      main.checkout = std::move(checkout.value().files);
      if (!request().repo->overlay) main.copy_checkout_in();
      result().commit = std::move(checkout.value().commit);
      std::ranges::move(checkout.value().warnings, std::back_inserter(result().warnings));
      done();
    };
    work_ = services().checkouts.obtain(main.spec().request, main.permit(), take);
  }
};

}  // namespace

constinit const StepKind steps::check_out = StepKind::of<CheckOut>("checkout");

}  // namespace entomb
