// Has a helper compare the job's workspace with its checkout, for the step that collects.

#include "core/base/format.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class Diff final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    if (!request.diff) return std::nullopt;
    // What is left of the helper holds the patch.
    return StepNeeds{.held_fds = SandboxFiles::most_fds, .passing_fds = fds_for_helper, .files = true};
  }

 private:
  void begin() override {
    if (!context_.files) return done();
    const auto take = [this](const JobResult& helper, std::shared_ptr<const SandboxFiles> patch) {
      if (auto answer = read_answer(helper)) {
        std::ranges::move(answer.value().warnings, std::back_inserter(result().warnings));
        context_.patch = std::move(patch);
      } else {
        result().error = make_error(ErrorCode::diff_failed, "{}", answer.error().message).with_field("diff");
      }
      done();
    };
    const Command& main = context_.main;
    work_ = services().helpers.start(
        diff_job(request(), main.permit().helpers, result().commit, main.checkout, context_.files), main.permit(),
        take);
  }

  void cut_short() override {
    result().error = make_error(ErrorCode::collect_cancelled, "the job was cancelled").with_field("diff");
    done();
  }
};

}  // namespace

constinit const StepKind steps::diff = StepKind::of<Diff>("diff");

}  // namespace entomb
