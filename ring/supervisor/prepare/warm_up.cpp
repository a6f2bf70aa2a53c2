// Gets the template that a Python job starts from, or says why it starts cold.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class WarmUp final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    if (request.warm.python.empty()) return std::nullopt;
    // The template's dump, and the helper that makes it.
    return StepNeeds{.held_fds = 1, .passing_fds = 7 + 2 * request.overlays.size()};
  }

 private:
  void begin() override {
    const auto take = [this](Result<WarmStart> start) {
      if (!start) return fail(Verdict::refused, start.error());
      context_.main.start_from(std::move(start.value()));
      done();
    };
    if (plan().start == Plan::Start::cold) return take(WarmStart{.why_cold = plan().why_cold});
    work_ = services().templates.obtain(context_.main.spec(), context_.spec.attachments, context_.main.permit(), take);
  }

  void note_report(const wire::Report& report, PassedFds&) override {
    if (report.kind == wire::Report::Kind::ended && report.cold_start == wire::ColdStart::files_changed)
      services().templates.forget(context_.main.spec().warm_dump);
  }
};

}  // namespace

constinit const StepKind steps::warm_up = StepKind::of<WarmUp>("warm");

}  // namespace entomb
