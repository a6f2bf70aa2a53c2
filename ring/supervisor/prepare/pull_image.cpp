// Finds an image of a registry, a layout or an archive in the store, and pulls it if it is not there.

#include "ring/supervisor/prepare/fetching.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class PullImage final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    if (plan.root != Plan::Root::pulled_image) return std::nullopt;
    return StepNeeds{.passing_fds = fds_for_fetch(true)};
  }

 private:
  void begin() override {
    auto find = [request = context_.main.spec().request, access = context_.main.permit().access,
                 &store = services().trees.store()](const std::stop_token&) {
      return in_field("image", ErrorCode::image_failed, find_pulled(*request, store, access));
    };
    const auto take = [this](Result<HeldTree> found) {
      if (!found) return fail(Verdict::refused, found.error());
      found.value() ? use(std::move(found.value())) : pull();
    };
    work_ = services().workers.start_if(true, std::move(find), take, request().principal);
  }

  void pull() {
    Command& main = context_.main;
    const auto take = [this](Result<Trees::Stored> outcome) {
      auto pulled = in_field("image", ErrorCode::image_failed, std::move(outcome));
      if (!pulled) return fail(verdict_of_fetch(pulled.error()), pulled.error());
      use(std::move(pulled.value().tree));
    };
    const auto on_fetch = [&main](std::vector<NetworkUse> network) { note_fetch(main, std::move(network)); };
    work_ = services().trees.pull({main.spec().request, main.permit(), main.hooks().on_progress, on_fetch},
                                  request().image, take);
  }

  void use(HeldTree image) {
    context_.trees.image = std::move(image);
    done();
  }
};

}  // namespace

constinit const StepKind steps::pull_image = StepKind::of<PullImage>("pull");

}  // namespace entomb
