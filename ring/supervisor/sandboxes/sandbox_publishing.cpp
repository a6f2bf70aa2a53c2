// What a sandbox that has ended well leaves in the store: an image, and then each cache that it has changed.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/sandboxes/sandbox.hpp"

namespace entomb {
namespace {

bool is_at_workspace(const Mount& mount) { return target_of(mount) == workspace_path; }

std::string stays_as_it_was(const Cache& cache, std::string_view cause) {
  return formatted("the cache {} stays as it was: {}", quote(cache.name), cause);
}

}  // namespace

// Before the sandbox is built, since it may then drop its attachments.
void Sandbox::note_mounts() {
  if (!main_.spec().keep_layers) return;
  std::ranges::transform(spec_.attachments, std::back_inserter(mount_fields_), &SandboxSpec::Attachment::field);
  GivenFiles& given = *main_.spec().given_files;
  for (size_t i = 0; i < request().caches.size(); ++i) {
    const Cache& cache = request().caches[i];
    if (!cache.read_only)
      given.watch(spec_.attachments.at(number_of_mount(cache_field(i))), cache.name, !request().verb.empty());
  }
  for (const SandboxSpec::Attachment& attachment : spec_.attachments) given.add_mount_point(attachment);
}

size_t Sandbox::number_of_mount(const std::string& field) const {
  return static_cast<size_t>(std::ranges::find(mount_fields_, field) - mount_fields_.begin());
}

bool Sandbox::has_exited_zero() { return main_.result().verdict == Verdict::exited && main_.result().exit_code == 0; }

// A drain ends a sandbox between two commands, so its caches are as whole as after a close. Its image is not saved,
// since its work may be only half done.
bool Sandbox::keeps_its_caches() {
  return has_exited_zero() || (was_drained_ && main_.result().verdict == Verdict::cancelled);
}

Result<> Sandbox::may_store(TreeStore::Kind kind, const std::string& name) const {
  if (open_ && open_->has_cut_short()) {
    return make_error(ErrorCode::save_failed, "closing cut a command short, which may have left a file half-written")
        .with_fix("wait for the commands, or cancel them, before you close");
  }
  return main_.hooks().may_store ? main_.hooks().may_store(request(), kind, name) : success();
}

void Sandbox::publish() {
  if (!files_) return step_done();
  const bool should_save = has_exited_zero() && !save_.empty() && !request().image.empty();
  if (should_save) return save_image();
  publish_caches();
}

Result<TreeRecipe> Sandbox::recipe_for_image() {
  ENTOMB_TRY(may_store(TreeStore::Kind::image, save_));
  TreeRecipe recipe{.base = std::move(trees_.image),
                    .sandbox = files_,
                    .with_workspace = !has_mounted_workspace(request()),
                    .name = {request().principal, TreeStore::Kind::image, save_},
                    .most = services_.trees.share_of(main_.permit())};
  if (recipe.base) recipe.defaults = recipe.base->defaults;
  const std::vector<Mount>& overlays = request().overlays;
  if (const auto at_workspace = std::ranges::find_if(overlays, is_at_workspace); at_workspace != overlays.end())
    recipe.workspace_overlay = number_of_mount(formatted("overlays[{}]", at_workspace - overlays.begin()));
  // A folder is not in the store, so it is copied whole.
  if (request().is_root() && recipe.base) {
    recipe.overlay = number_of_mount("image");
  } else if (request().is_root()) {
    const std::string view = formatted("{}/{}/merged", wire::kept_layers, number_of_mount("image"));
    recipe.folder = {.field = "its root", .from = view, .owner = files_};
  } else if (!recipe.base) {
    recipe.folder = {.field = "image", .from = request().image, .use = HostAccess::Use::image};
  }
  return recipe;
}

void Sandbox::save_image() {
  Result<TreeRecipe> recipe = recipe_for_image();
  if (!recipe) return take_saved(save_, recipe.error());
  step_ = services_.trees.keep(
      {main_.spec().request, main_.permit()}, std::move(recipe.value()),
      [this, name = save_](Result<Trees::Stored> outcome) { take_saved(name, std::move(outcome)); });
}

void Sandbox::take_saved(const std::string& name, Result<Trees::Stored> outcome) {
  JobResult& result = main_.result();
  if (const auto saved = in_field("save", ErrorCode::save_failed, std::move(outcome))) {
    std::ranges::copy(saved.value().warnings, std::back_inserter(result.warnings));
    for (const Mount& overlay : request().overlays) {
      const char* const taken = is_at_workspace(overlay) ? "only what the job wrote there is" : "its files are not";
      result.warnings.push_back(
          formatted("{} is an overlay, so {} in the image {}", quote(target_of(overlay)), taken, quote(name)));
    }
    tell_of_stopped_services("the image " + quote(name));
  } else {
    result.error = saved.error();
  }
  if (save_ == name) save_.clear();
  publish_caches();
}

void Sandbox::publish_caches() {
  const std::vector<Cache>& caches = request().caches;
  while (next_cache_ < caches.size() && caches[next_cache_].read_only) ++next_cache_;
  if (next_cache_ == caches.size() || !keeps_its_caches()) {
    // A scratch folder is to be gone by the time of the result.
    auto drop = [files = std::move(files_)](const std::stop_token&) { return true; };
    step_ = services_.workers.start_if(true, std::move(drop), [this](bool) { step_done(); }, request().principal);
    return;
  }
  const Cache& cache = caches[next_cache_];
  if (const auto allowed = may_store(TreeStore::Kind::cache, cache.name); !allowed)
    return take_published(allowed.error());
  Trees& trees = services_.trees;
  TreeRecipe recipe{.base = std::move(trees_.caches[next_cache_]),
                    .overlay = number_of_mount(cache_field(next_cache_)),
                    .sandbox = files_,
                    .only_if_changed = true,
                    .left_out = main_.spec().given_files->list_for(cache_field(next_cache_)),
                    .name = stored_name_of(cache, request()),
                    .most = std::min(trees.share_of(main_.permit()), trees.store().options().largest_cache)};
  step_ = trees.keep({main_.spec().request, main_.permit()}, std::move(recipe),
                     [this](const Result<Trees::Stored>& outcome) { take_published(outcome); });
}

void Sandbox::take_published(const Result<Trees::Stored>& outcome) {
  const Cache& cache = request().caches[next_cache_++];
  std::vector<std::string>& warnings = main_.result().warnings;
  if (outcome) {
    for (const std::string& warning : outcome.value().warnings)
      warnings.push_back(formatted("the cache {}: {}", quote(cache.name), warning));
    if (outcome.value().tree) tell_of_stopped_services("the cache " + quote(cache.name));
  } else {
    warnings.push_back(stays_as_it_was(cache, outcome.error().message));
  }
  publish_caches();
}

// They get SIGTERM and the grace period, as when a machine shuts down. Refusing would leave no way to save a sandbox
// that has started a service.
void Sandbox::tell_of_stopped_services(std::string_view stored) {
  if (!open_ || open_->left_running().empty()) return;
  main_.result().warnings.push_back(
      formatted("{} has the files as they were once the background processes of {} had been stopped", stored,
                open_->left_running()));
}

void Sandbox::tell_of_unpublished() {
  JobResult& result = main_.result();
  if (!main_.has_started()) return;
  for (const Cache& cache : std::span(request().caches).subspan(next_cache_)) {
    if (cache.read_only) continue;
    // A cancel cannot stop a commit that has begun.
    result.warnings.push_back(keeps_its_caches() ? formatted("the cache {} may be as it was", quote(cache.name))
                                                 : stays_as_it_was(cache, "it ended as " + ending_of(result)));
  }
  if (save_.empty()) return;
  if (!has_exited_zero())
    return result.warnings.push_back(formatted("{} was not saved, since the job did not exit 0", quote(save_)));
  if (result.error) return;
  const char* const cause = lifecycle_.was_cancelled() ? "the job was cancelled, so it may not have been saved"
                            : request().image.empty()  ? "the sandbox was opened without an image"
                                                       : "the sandbox had been closed already";
  result.error = make_error(ErrorCode::save_failed, "{}", cause).with_field("save");
}

}  // namespace entomb
