// Stores the files of a job that has exited 0 as an image. An open sandbox is saved before it is closed.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/harvest/publishing.hpp"
#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/supervisor/reports/unfinished.hpp"

namespace entomb {
namespace {

class SaveImage final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    if (request.save.empty()) return std::nullopt;
    return plan.kind == RequestKind::job ? needs_for_publishing : StepNeeds();
  }

 private:
  void note_report(const wire::Report& report, PassedFds&) override { unfinished_.take(report); }

  void begin() override {
    if (!context_.main.has_started() || context_.saved_as == request().save) return done();
    if (!context_.saved_as.empty()) return warn_unsaved("close gave another name");
    if (!has_exited_zero(result())) return warn_unsaved("the job did not exit 0");
    if (context_.open) {
      const Result<> allowed = may_store(context_, TreeStore::Kind::image, request().save);
      const bool is_denied = !allowed && allowed.error().is(ErrorCode::denied);
      return is_denied ? take(allowed.error()) : warn_unsaved("the job did not exit 0");
    }
    if (!context_.files || context_.lifecycle.is_wrapping_up()) return cut_short();
    Result<> allowed = may_store(context_, TreeStore::Kind::image, request().save);
    if (allowed) allowed = unfinished_.check(wire::Unfinished::image);
    if (!allowed) return take(allowed.error());
    TreeRecipe recipe = image_recipe(context_, context_.files, request().save);
    if (!context_.build_step.empty()) recipe.name = {request().principal, TreeStore::Kind::step, context_.build_step};
    context_.trees.image.reset();  // So that it can give way to its successor.
    const Command& main = context_.main;
    work_ = services().trees.keep({main.spec().request, main.permit()}, std::move(recipe),
                                  [this](Result<Trees::Stored> outcome) { take(std::move(outcome)); });
  }

  // A cancel cannot stop a commit that has begun.
  void cut_short() override {
    if (result().error) return warn_unsaved("the job was cancelled, or its files were out of reach");
    take(make_error(ErrorCode::save_failed, "the job was cancelled, so it may not have been saved"));
  }

  void take(Result<Trees::Stored> outcome) {
    if (const auto saved = in_field("save", ErrorCode::save_failed, std::move(outcome))) {
      std::ranges::copy(saved.value().warnings, std::back_inserter(result().warnings));
      if (const auto& tell = context_.main.hooks().on_saved) tell(saved.value().tree);
      tell_of_overlays(request(), request().save, result().warnings);
    } else {
      result().error = saved.error();
    }
    done();
  }

  void warn_unsaved(std::string_view cause) {
    result().warnings.push_back(formatted("{} was not saved, since {}", quote(request().save), cause));
    done();
  }

  UnfinishedTrees unfinished_;
};

}  // namespace

constinit const StepKind steps::save_image = StepKind::of<SaveImage>("save");

}  // namespace entomb
