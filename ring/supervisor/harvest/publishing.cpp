#include "ring/supervisor/harvest/publishing.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

bool is_at_workspace(const Mount& mount) { return target_of(mount) == workspace_path; }

}  // namespace

Result<> may_store(const StepContext& context, TreeStore::Kind kind, const std::string& name) {
  if (context.open && context.open->has_cut_short()) {
    return make_error(ErrorCode::save_failed, "closing cut a command short, which may have left a file half-written")
        .with_fix("wait for the commands, or cancel them, before you close");
  }
  const JobHooks& hooks = context.main.hooks();
  return hooks.may_store ? hooks.may_store(context.main.request(), kind, name) : success();
}

TreeRecipe image_recipe(const StepContext& context, std::shared_ptr<const SandboxFiles> files,
                        const std::string& name) {
  const Request& request = context.main.request();
  const HeldTree& base = context.trees.image;
  TreeRecipe recipe{.base = base,
                    .host_folder = base ? "" : request.image,
                    .sandbox = std::move(files),
                    .changes = wire::root_changes,
                    .hides_workspace = context.spec.blank_workspace,
                    .name = {request.principal, TreeStore::Kind::image, name},
                    .is_on_host = base ? base->is_on_host : request.image.empty()};
  if (request.repo && request.repo->overlay) {
    recipe.workspace = formatted("{}/upper", context.number_of_mount("repo"));
    recipe.checkout = context.main.checkout;
  }
  if (const auto overlay = std::ranges::find_if(request.overlays, is_at_workspace); overlay != request.overlays.end())
    recipe.workspace =
        formatted("{}/upper", context.number_of_mount(formatted("overlays[{}]", overlay - request.overlays.begin())));
  return recipe;
}

TreeRecipe cache_recipe(const StepContext& context, std::shared_ptr<const SandboxFiles> files, size_t number) {
  return {.base = context.trees.caches[number],
          .sandbox = std::move(files),
          .changes = std::to_string(context.number_of_mount(cache_field(number)))};
}

void tell_of_overlays(const Request& request, const std::string& name, std::vector<std::string>& warnings) {
  for (const Mount& overlay : request.overlays) {
    const char* const taken = is_at_workspace(overlay) ? "only what the job wrote there is" : "its files are not";
    warnings.push_back(
        formatted("{} is an overlay, so {} in the image {}", quote(target_of(overlay)), taken, quote(name)));
  }
}

}  // namespace entomb
