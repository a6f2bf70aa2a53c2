// What a sandbox that has exited 0 leaves in the store: an image, and then each cache that it has changed.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/sandbox.hpp"

namespace entomb {

size_t Sandbox::number_of_mount(const std::string& field) const {
  return static_cast<size_t>(std::ranges::find(mount_fields_, field) - mount_fields_.begin());
}

bool Sandbox::has_exited_zero() { return main_.result().verdict == Verdict::exited && main_.result().exit_code == 0; }

void Sandbox::publish() {
  if (!files_) return step_done();
  if (!has_exited_zero()) next_cache_ = request().caches.size();
  has_exited_zero() && !save_.empty() && !request().image.empty() ? save_image() : publish_caches();
}

void Sandbox::save_image() {
  TreeRecipe recipe{.base = trees_.image,
                    .sandbox = files_,
                    .with_workspace = !has_mounted_workspace(request()),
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
  const auto take = [this, name = save_](Result<Trees::Stored> outcome) {
    const auto saved = in_field("save", ErrorCode::save_failed, std::move(outcome));
    JobResult& result = main_.result();
    if (saved) std::ranges::copy(saved.value().warnings, std::back_inserter(result.warnings));
    if (!saved) result.error = saved.error();
    if (save_ == name) save_.clear();
    publish_caches();
  };
  step_ = services_.trees.keep({main_.spec().request, main_.permit()}, std::move(recipe), take);
}

void Sandbox::publish_caches() {
  const std::vector<Cache>& caches = request().caches;
  while (next_cache_ < caches.size() && caches[next_cache_].read_only) ++next_cache_;
  if (next_cache_ == caches.size()) {
    // A scratch folder is to be gone by the time of the result.
    auto drop = [files = std::move(files_)](const std::stop_token&) { return true; };
    step_ = services_.workers.start_if(true, std::move(drop), [this](bool) { step_done(); }, request().principal);
    return;
  }
  Trees& trees = services_.trees;
  const Cache& cache = caches[next_cache_];
  TreeRecipe recipe{.base = std::move(trees_.caches[next_cache_]),
                    .overlay = number_of_mount(cache_field(next_cache_)),
                    .sandbox = files_,
                    .only_if_changed = true,
                    .name = stored_name_of(cache, request()),
                    .most = std::min(trees.share_of(main_.permit()), trees.store().options().largest_cache)};
  const auto take = [this, &cache](const Result<Trees::Stored>& kept) {
    if (!kept) {
      main_.result().warnings.push_back(
          formatted("the cache {} stays as it was: {}", quote(cache.name), kept.error().message));
    }
    ++next_cache_;
    publish_caches();
  };
  step_ = trees.keep({main_.spec().request, main_.permit()}, std::move(recipe), take);
}

// A cancel cannot stop a commit that has begun.
void Sandbox::tell_of_unpublished() {
  JobResult& result = main_.result();
  if (!has_exited_zero()) {
    if (!save_.empty() && main_.has_started())
      result.warnings.push_back(formatted("{} was not saved, since the job did not exit 0", quote(save_)));
    return;
  }
  for (const Cache& cache : std::span(request().caches).subspan(next_cache_)) {
    if (!cache.read_only) result.warnings.push_back(formatted("the cache {} may be as it was", quote(cache.name)));
  }
  if (save_.empty() || result.error) return;
  const char* const cause = lifecycle_.was_cancelled() ? "the job was cancelled, so it may not have been saved"
                            : request().image.empty()  ? "the sandbox was opened without an image"
                                                       : "the sandbox had been closed already";
  result.error = make_error(ErrorCode::save_failed, "{}", cause).with_field("save");
}

}  // namespace entomb
