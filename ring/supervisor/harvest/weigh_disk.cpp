// Measures a sandbox's files once more, so that its verdict does not depend on whether it ended between two looks.

#include "ring/supervisor/prepare/disk_limit.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class WeighDisk final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    if (plan.storage != Plan::Storage::disk) return std::nullopt;
    return StepNeeds();
  }

 private:
  void begin() override {
    auto probe = std::move(context_.disk_probe);
    const bool ended_by_itself = result().verdict == Verdict::exited || result().verdict == Verdict::signaled;
    if (!probe || !ended_by_itself) return done();
    const DiskUse limit = disk_limit_of(request());
    const auto take = [this, limit](const Result<DiskUse>& use) {
      if (use) measured_ = use.value().bytes;
      if (!use) result().error = use.error().with_field("limits.disk");
      if (use && !use.value().is_within(limit)) note_excess(use.value(), request(), result());
      done();
    };
    auto measure = [probe = std::move(probe), limit](const std::stop_token&) { return probe->measure(limit); };
    work_ = services().workers.start_if(true, std::move(measure), take, request().principal);
  }

  void add_figures(Activity& activity) const override {
    if (measured_) activity.disk = measured_;
  }

  std::optional<Size> measured_;
};

}  // namespace

constinit const StepKind steps::weigh_disk = StepKind::of<WeighDisk>("stop");

}  // namespace entomb
