#include "sandbox/image/job_trees.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view search_path_with_sbin = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The operator's images have no principal, and serve all. A verb's name means only those, or its caller could save
// another in their place.
Result<TreeStore::Held> find_named(const Request& request, TreeStore& store) {
  for (const std::string& owner : {request.verb.empty() ? request.principal : "", std::string()}) {
    ENTOMB_LET(TreeStore::Held image, store.find({owner, TreeStore::Kind::image, request.image}));
    if (image) return image;
  }
  return make_error(ErrorCode::image_failed, "there is no image {} in the store", quote(request.image))
      .with_fix("entomb image pull stores one; a folder is written ./NAME, and a registry's image docker://NAME");
}

Result<TreeStore::Held> find_pulled(const Request& request, TreeStore& store, const HostAccess& access) {
  ENTOMB_LET(const TreeStore::Origin origin, origin_of(request, access));
  ENTOMB_LET(TreeStore::Held own, store.find_pulled(request.principal, origin));
  return own || request.principal.empty() ? own : store.find_pulled("", origin);
}

// A checkout or a mount takes the place of what the image has there.
bool starts_in_images_workspace(const Request& request, const std::string& folder) {
  const auto is_at_workspace = [](const Mount& mount) { return target_of(mount) == workspace_path; };
  if (request.repo || std::ranges::any_of(request.mounts, is_at_workspace) ||
      std::ranges::any_of(request.overlays, is_at_workspace))
    return false;
  std::error_code absent;
  return is_directory(std::filesystem::symlink_status(folder, absent)) && !std::filesystem::is_empty(folder, absent);
}

Result<> add_image(const Request& request, TreeStore& store, const HostAccess& access, JobTrees& trees) {
  const ImageRef::Kind kind = ImageRef::parse(request.image).kind;
  if (kind != ImageRef::Kind::folder && !trees.image) {
    ENTOMB_LET(trees.image,
               kind == ImageRef::Kind::stored ? find_named(request, store) : find_pulled(request, store, access));
    trees.needs_pull = !trees.image;
    if (trees.needs_pull) return success();
  }
  const std::string& root = trees.image ? trees.image->root : request.image;
  const auto use = trees.image ? std::nullopt : std::optional(HostAccess::Use::image);
  trees.attachments.push_back({"image", root, "/", wire::Mount::Kind::image, use});
  const std::string workspace(workspace_path);
  if (starts_in_images_workspace(request, root + workspace))
    trees.attachments.push_back({"image's workspace", root + workspace, workspace, wire::Mount::Kind::overlay, use});
  return success();
}

Result<> add_cache(const Request& request, size_t index, TreeStore& store, JobTrees& trees) {
  const Cache& cache = request.caches[index];
  ENTOMB_LET(const TreeStore::Held tree, store.find({request.principal, TreeStore::Kind::cache, cache.name}));
  ENTOMB_LET(std::string folder, tree ? tree->root : store.empty_folder());
  trees.caches.push_back(tree);
  trees.attachments.push_back({cache_field(index), std::move(folder), job_path(cache.to),
                               cache.read_only ? wire::Mount::Kind::read_only : wire::Mount::Kind::overlay,
                               std::nullopt});
  return success();
}

CommandDefaults defaults_of(const Request& request, const TreeStore::Held& image) {
  CommandDefaults defaults = image ? image->defaults : CommandDefaults();
  if (request.repo) defaults.cwd.clear();
  defaults.env.emplace("PATH", search_path_with_sbin);
  if (request.is_root()) defaults.env.emplace("USER", "root");
  if (request.is_root() && !request.image.empty()) defaults.env.emplace("HOME", "/root");
  return defaults;
}

}  // namespace

bool may_publish(const Request& request, RequestKind kind) {
  return !request.save.empty() || (kind == RequestKind::sandbox && !request.image.empty()) ||
         !std::ranges::all_of(request.caches, &Cache::read_only);
}

std::string cache_field(size_t index) { return formatted("caches[{}]", index); }

Result<TreeStore::Origin> origin_of(const Request& request, const HostAccess& access) {
  const ImageRef image = ImageRef::parse(request.image);
  if (!image.is_on_host()) return TreeStore::Origin{request.image};
  const std::string path = image.place + (image.kind == ImageRef::Kind::layout ? "/index.json" : "");
  ENTOMB_LET(const Fd file, access.open(HostAccess::Use::image, path, O_PATH));
  struct stat status{};
  ::fstat(file.get(), &status);
  return TreeStore::Origin{request.image, formatted("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                                                    status.st_ctim.tv_nsec)};
}

Result<JobTrees> find_trees(const Request& request, TreeStore& store, const HostAccess& access,
                            TreeStore::Held pulled) {
  JobTrees trees{.image = std::move(pulled)};
  if (!request.image.empty())
    ENTOMB_TRY(in_field("image", ErrorCode::image_failed, add_image(request, store, access, trees)));
  if (trees.needs_pull) return trees;
  for (size_t i = 0; i < request.caches.size(); ++i)
    ENTOMB_TRY(in_field(cache_field(i), ErrorCode::mount_failed, add_cache(request, i, store, trees)));
  if (!request.image.empty() || request.is_root())
    trees.defaults = std::make_shared<const CommandDefaults>(defaults_of(request, trees.image));
  return trees;
}

}  // namespace entomb
