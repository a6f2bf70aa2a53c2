// What a sandbox that has exited 0 leaves in the store: an image, and then each cache that it has changed.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/sandbox.hpp"

namespace entomb {

size_t Sandbox::number_of_mount(const std::string& field) const {
  return static_cast<size_t>(std::ranges::find(mount_fields_, field) - mount_fields_.begin());
}

void Sandbox::save_image() {
  if (save_.empty()) return publish_cache(0);
  TreeRecipe recipe{.base = trees_.image,
                    .sandbox = files_,
                    .with_workspace = true,
                    .name = {request().principal, TreeStore::Kind::image, save_},
                    .defaults = trees_.image ? trees_.image->defaults : CommandDefaults(),
                    .most = services_.trees.share_of(main_.permit())};
  // A folder is not in the store, so it is copied whole.
  if (request().is_root() && trees_.image) {
    recipe.overlay = number_of_mount("image");
  } else if (request().is_root()) {
    const std::string view = formatted("{}/{}/merged", wire::kept_layers, number_of_mount("image"));
    recipe.folder = {.field = "its root", .from = view, .owner = files_};
  } else if (!trees_.image) {
    recipe.folder = {.field = "image", .from = request().image, .use = HostAccess::Use::image};
  }
  trees_.image.reset();
  const auto take = [this](Result<Trees::Stored> outcome) {
    const auto saved = in_field("save", ErrorCode::save_failed, std::move(outcome));
    JobResult& result = main_.result();
    if (saved) std::ranges::copy(saved.value().warnings, std::back_inserter(result.warnings));
    if (!saved) result.error = saved.error();
    publish_cache(0);
  };
  step_ = services_.trees.keep({main_.spec().request, main_.permit()}, std::move(recipe), take);
}

void Sandbox::publish_cache(size_t index) {
  if (index == request().caches.size()) return step_done();
  const Cache& cache = request().caches[index];
  if (cache.read_only) return publish_cache(index + 1);
  Trees& trees = services_.trees;
  TreeRecipe recipe{.base = std::move(trees_.caches[index]),
                    .overlay = number_of_mount(cache_field(index)),
                    .sandbox = files_,
                    .only_if_changed = true,
                    .name = {request().principal, TreeStore::Kind::cache, cache.name},
                    .most = std::min(trees.share_of(main_.permit()), trees.store().options().largest_cache)};
  const auto take = [this, index, &cache](const Result<Trees::Stored>& kept) {
    if (!kept) {
      main_.result().warnings.push_back(
          formatted("the cache {} stays as it was: {}", quote(cache.name), kept.error().message));
    }
    publish_cache(index + 1);
  };
  step_ = trees.keep({main_.spec().request, main_.permit()}, std::move(recipe), take);
}

}  // namespace entomb
