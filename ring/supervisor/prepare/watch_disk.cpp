// Has the disk guard stop a sandbox that passes its `limits.disk`.

#include "ring/supervisor/prepare/disk_limit.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class WatchDisk final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan& plan) {
    if (plan.storage != Plan::Storage::disk) return std::nullopt;
    return StepNeeds{.held_fds = 2};
  }

 private:
  // It begins before the inputs are staged, since those count too.
  void begin() override {
    watch({context_.scratch});
    done();
  }

  void note_report(const wire::Report& report, PassedFds& fds) override {
    if (report.kind == wire::Report::Kind::started && !excess_)
      watch({context_.scratch, std::move(fds[0]), std::move(fds[1])});
  }

  void watch(DiskProbe probe) {
    const auto on_excess = [this](const DiskUse& use) {
      if (context_.main.phase() == CommandLifecycle::Phase::done) return;
      excess_ = use;
      if (context_.open) context_.open->stop_commands(Verdict::disk_limit);
      context_.main.stop(Verdict::disk_limit);
    };
    const auto on_lost = [this](const Error& why) { fail(Verdict::lost, why); };
    const auto on_measured = [this](const DiskUse& use) { measured_ = use.bytes; };
    for (const auto& volume : context_.volumes) probe.volumes.insert(volume->folder);
    context_.disk_probe = std::make_shared<const DiskProbe>(std::move(probe));
    watch_ = services().disks.watch(
        {context_.disk_probe, disk_limit_of(request()), request().principal, on_excess, on_lost, on_measured});
  }

  void add_figures(Activity& activity) const override { activity.disk = measured_; }

  // The guard's copy of the probe would keep the files from being removed.
  void note_main_ended() override {
    watch_.reset();
    if (excess_ && result().verdict == Verdict::disk_limit) note_excess(*excess_, request(), result());
  }

  Ticket watch_;
  std::optional<Size> measured_;
  std::optional<DiskUse> excess_;
};

}  // namespace

constinit const StepKind steps::watch_disk = StepKind::of<WatchDisk>("setup");

}  // namespace entomb
