// Takes a sandbox from the pool, which builds one if it has no spare.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class Build final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request&, const Plan&) { return StepNeeds(); }

 private:
  void begin() override {
    SandboxSpec& spec = context_.spec;
    std::ranges::transform(spec.attachments, std::back_inserter(context_.mount_fields),
                           &SandboxSpec::Attachment::field);
    spec.resident = plan().init == Plan::Init::resident && services().pool.reuses_inits() && !spec.is_single_use();
    if (spec.resident) spec.principal = request().principal;
    tell_of_detached_mounts();
    work_ = services().pool.acquire(spec, [this](Result<BuiltSandbox> built) {
      if (!built) return fail(Verdict::refused, built.error());
      context_.built = std::move(built.value());
      done();
    });
    // Attachments may own mount fds. Drop them, since only a resident init needs them again.
    if (!spec.resident) spec.attachments = {};
  }

  // The plan cannot foresee this loss, since it depends on who owns a folder of the host.
  void tell_of_detached_mounts() const {
    std::optional<std::vector<MissedSpeedup>>& missed = result().missed_speedups;
    if (!missed) return;
    for (const SandboxSpec::Attachment& attachment : context_.spec.attachments) {
      if (!attachment.detached) continue;
      missed->push_back({"spare_sandbox", attachment.field + " has another owner, so each job gets its own mount"});
      return;
    }
  }
};

}  // namespace

constinit const StepKind steps::build = StepKind::of<Build>("setup");

}  // namespace entomb
