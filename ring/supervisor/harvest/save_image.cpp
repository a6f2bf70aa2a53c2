// Stores the root and the workspace of a sandbox that has ended well as an image.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/harvest/publishing.hpp"
#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/supervisor/reports/unfinished.hpp"

namespace entomb {
namespace {

bool is_at_workspace(const Mount& mount) { return target_of(mount) == workspace_path; }

class SaveImage final : public Step {
 public:
  using Step::Step;
  // An open sandbox can be given a name as it is closed, even one that has no image and must then say so.
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    if (request.save.empty() && plan.kind != RequestKind::sandbox) return std::nullopt;
    return plan.root == Plan::Root::host ? StepNeeds() : needs_for_publishing;
  }

 private:
  [[nodiscard]] const std::string& wanted_name() const {
    return context_.save_at_close.empty() ? request().save : context_.save_at_close;
  }

  // Init watches the image, and any caches, while it stops the background processes.
  void note_closing() override {
    if (context_.closing == Closing::asked && !wanted_name().empty()) {
      context_.init.send(wire::Instruction::Kind::prepare_to_save, wire::main_command);
    } else {
      were_writers_unwatched_ = context_.open->has_processes();
    }
  }

  void note_report(const wire::Report& report, PassedFds&) override { unfinished_.take(report); }

  void begin() override {
    const std::string name = wanted_name();
    const bool should_save = !name.empty() && plan().root != Plan::Root::host && has_exited_zero(result());
    if (!should_save || !context_.files || context_.lifecycle.is_wrapping_up()) return done();
    Result<TreeRecipe> recipe = recipe_for(name);
    if (!recipe) return take(name, recipe.error());
    const Command& main = context_.main;
    work_ = services().trees.keep({main.spec().request, main.permit()}, std::move(recipe.value()),
                                  [this, name](Result<Trees::Stored> outcome) { take(name, std::move(outcome)); });
  }

  void cut_short() override { done(); }

  Result<TreeRecipe> recipe_for(const std::string& name) {
    ENTOMB_TRY(may_store(context_, TreeStore::Kind::image, name));
    ENTOMB_TRY(unfinished_.check(wire::Unfinished::image));
    // A second close can bring a name when the background processes are being stopped already.
    if (were_writers_unwatched_) return make_error(ErrorCode::save_failed, "the sandbox had been closed already");
    TreeRecipe recipe{.base = std::move(context_.trees.image),
                      .sandbox = context_.files,
                      .with_workspace = !has_mounted_workspace(request()),
                      .name = {request().principal, TreeStore::Kind::image, name},
                      .most = services().trees.share_of(context_.main.permit())};
    if (recipe.base) recipe.defaults = recipe.base->defaults;
    const std::vector<Mount>& overlays = request().overlays;
    if (const auto at_workspace = std::ranges::find_if(overlays, is_at_workspace); at_workspace != overlays.end())
      recipe.workspace_overlay = context_.number_of_mount(formatted("overlays[{}]", at_workspace - overlays.begin()));
    // Only root can write to the image. A folder is not in the store, so it is copied whole.
    const bool is_root = plan().identity != Plan::Identity::job;
    const size_t root_mount = context_.number_of_mount("image");
    if (is_root && recipe.base) {
      recipe.overlay = root_mount;
    } else if (is_root) {
      const std::string view = formatted("{}/{}/merged", wire::kept_layers, root_mount);
      recipe.folder = {.field = "its root", .from = view, .owner = context_.files};
    } else if (!recipe.base) {
      recipe.folder = {.field = "image", .from = request().image, .use = HostAccess::Use::image};
    }
    return recipe;
  }

  void take(const std::string& name, Result<Trees::Stored> outcome) {
    settled_ = name;
    if (const auto saved = in_field("save", ErrorCode::save_failed, std::move(outcome))) {
      std::ranges::copy(saved.value().warnings, std::back_inserter(result().warnings));
      tell_of_overlays(name);
    } else {
      result().error = saved.error();
    }
    done();
  }

  void tell_of_overlays(const std::string& name) const {
    for (const Mount& overlay : request().overlays) {
      const char* const taken = is_at_workspace(overlay) ? "only what the job wrote there is" : "its files are not";
      result().warnings.push_back(
          formatted("{} is an overlay, so {} in the image {}", quote(target_of(overlay)), taken, quote(name)));
    }
  }

  // Only now is it known which name is wanted, since a second close can come at any time.
  void note_finish() override {
    if (!context_.main.has_started()) return;
    if (!request().save.empty() && request().save != wanted_name() && request().save != settled_)
      warn_unsaved(request().save, "close gave another name");
    if (wanted_name() == settled_) return;
    if (!has_exited_zero(result())) return warn_unsaved(wanted_name(), "the job did not exit 0");
    if (result().error) {
      result().warnings.push_back(formatted("{}: {}", quote(wanted_name()), why_unsaved()));
    } else {
      result().error = make_error(ErrorCode::save_failed, "{}", why_unsaved()).with_field("save");
    }
  }

  void warn_unsaved(const std::string& name, std::string_view cause) const {
    result().warnings.push_back(formatted("{} was not saved, since {}", quote(name), cause));
  }

  [[nodiscard]] const char* why_unsaved() const {
    if (context_.lifecycle.was_cancelled()) return "the job was cancelled, so it may not have been saved";
    if (plan().root == Plan::Root::host) return "the sandbox was opened without an image";
    return "the sandbox had been closed already";
  }

  UnfinishedTrees unfinished_;
  bool were_writers_unwatched_ = false;
  std::string settled_;  // The name that has been saved, or that the result has an error for.
};

}  // namespace

constinit const StepKind steps::save_image = StepKind::of<SaveImage>();

}  // namespace entomb
