// Sends what a job had written to its connections when it exited, as a machine's kernel would. A job that was stopped
// has them reset, so that no server takes a part for the whole.

#include "core/base/format.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class DrainNetwork final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    return plan.network != Plan::Network::none ? std::optional(StepNeeds()) : std::nullopt;
  }

 private:
  void begin() override {
    if (!context_.network || result().verdict != Verdict::exited) return finish();
    is_draining_ = true;
    const Duration patience = std::min<Duration>(request().limits.wall, std::chrono::seconds(30));
    next_ = services().loop.after(patience, [this, patience] { give_up("after " + to_string(patience)); });
    context_.network->drain([this] {
      is_draining_ = false;
      next_ = services().loop.after({}, [this] { finish(); });
    });
  }

  void note_cancel() override {
    if (is_draining_) next_ = services().loop.after({}, [this] { give_up("at a cancel"); });
  }

  void give_up(const std::string& when) {
    result().warnings.push_back(
        formatted("a server had not taken all that the job sent, and its connection was reset {}", when));
    finish();
  }

  void finish() {
    is_draining_ = false;
    context_.end_network();
    done();
  }

  bool is_draining_ = false;
  Pending next_;
};

}  // namespace

constinit const StepKind steps::drain_network = StepKind::of<DrainNetwork>("stop");

}  // namespace entomb
