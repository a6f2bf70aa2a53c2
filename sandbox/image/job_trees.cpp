#include "sandbox/image/job_trees.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// A digest is only another way to name an image, so it takes the grant of one of the image's names, or of itself.
Result<bool> is_digest_granted(const std::string& digest, const std::string& owner, TreeStore& store,
                               const HostAccess& access) {
  if (access.grants_stored_image(digest)) return true;
  ENTOMB_LET(const auto images, store.list(owner, TreeStore::Kind::image));
  return std::ranges::any_of(images, [&](const TreeStore::Listed& image) {
    return image.digest == digest && access.grants_stored_image(image.name);
  });
}

// The operator's images have no principal, and serve all. A verb's name means only those, or its caller could save
// another in their place.
Result<TreeStore::Held> find_named(const Request& request, TreeStore& store, const HostAccess& access) {
  bool is_withheld = false;
  for (const std::string& owner : {request.verb.empty() ? request.principal : "", std::string()}) {
    ENTOMB_LET(TreeStore::Held image, store.find({owner, TreeStore::Kind::image, request.image}));
    if (!image) continue;
    if (!is_digest(request.image)) return image;
    ENTOMB_LET(const bool is_granted, is_digest_granted(request.image, owner, store, access));
    if (is_granted) return image;
    is_withheld = true;
  }
  // The denial is about the digest, since the image's names are not for the caller to learn.
  if (is_withheld) ENTOMB_TRY(in_field("image", ErrorCode::denied, access.check_stored_image(request.image)));
  return make_error(ErrorCode::image_failed, "there is no image {} in the store", quote(request.image))
      .with_fix("entomb image pull stores one; a folder is written ./NAME, and a registry's image docker://NAME");
}

// A checkout or a mount takes the place of what the image has there.
bool starts_in_images_workspace(const Request& request, const std::string& folder) {
  if (request.repo || has_mounted_workspace(request)) return false;
  std::error_code absent;
  return is_directory(std::filesystem::symlink_status(folder, absent)) && !std::filesystem::is_empty(folder, absent);
}

Result<> add_image(const Request& request, TreeStore& store, const HostAccess& access, JobTrees& trees) {
  const ImageRef::Kind kind = ImageRef::parse(request.image).kind;
  if (kind == ImageRef::Kind::folder) ENTOMB_TRY(origin_of(request, access));
  if (kind == ImageRef::Kind::stored) {
    ENTOMB_LET(trees.image, find_named(request, store, access));
  }
  require(trees.image || kind == ImageRef::Kind::folder, "an image has not been pulled");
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
  ENTOMB_LET(const TreeStore::Held tree, store.find(stored_name_of(cache, request)));
  ENTOMB_LET(std::string folder, tree ? tree->root : store.empty_folder());
  trees.caches.push_back(tree);
  trees.attachments.push_back({.field = cache_field(index),
                               .from = std::move(folder),
                               .to = target_of(cache, request),
                               .kind = cache.read_only ? wire::Mount::Kind::read_only : wire::Mount::Kind::overlay,
                               .use = std::nullopt,
                               .writable_cache = cache.read_only ? "" : cache.name});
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

bool has_mounted_workspace(const Request& request) {
  const auto is_there = [](const Mount& mount) { return target_of(mount) == workspace_path; };
  const auto is_cached = [&](const Cache& cache) { return target_of(cache, request) == workspace_path; };
  return std::ranges::any_of(request.mounts, is_there) || std::ranges::any_of(request.overlays, is_there) ||
         std::ranges::any_of(request.caches, is_cached);
}

TreeStore::Name stored_name_of(const Cache& cache, const Request& request) {
  return {request.principal, TreeStore::Kind::cache, request.verb.empty() ? cache.name : "verb/" + cache.name};
}

std::string cache_field(size_t index) { return formatted("caches[{}]", index); }

Result<TreeStore::Origin> origin_of(const Request& request, const HostAccess& access) {
  const ImageRef image = ImageRef::parse(request.image);
  if (!image.is_on_host()) return TreeStore::Origin{request.image};
  const std::string path = image.place + (image.kind == ImageRef::Kind::layout ? "/index.json" : "");
  const Result<Fd> opened = access.open(HostAccess::Use::image, path, O_PATH);
  const bool is_folder = image.kind == ImageRef::Kind::folder;
  if (!opened && is_folder && opened.error().system_error == ENOENT)
    return opened.error().with_fix("a registry's image is written docker://HOST/NAME:TAG");
  if (!opened) return opened.error();
  const int file = opened.value().get();
  struct stat status{};
  ::fstat(file, &status);
  if (is_folder && (!S_ISDIR(status.st_mode) || ::faccessat(file, "oci-layout", F_OK, AT_SYMLINK_NOFOLLOW) == 0)) {
    return make_error(ErrorCode::image_failed, "{} is no root folder", quote(path))
        .with_fix("an archive is written docker-archive:FILE, and an OCI layout oci:PATH:TAG");
  }
  return TreeStore::Origin{request.image, formatted("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                                                    status.st_ctim.tv_nsec)};
}

Result<TreeStore::Held> find_pulled(const Request& request, TreeStore& store, const HostAccess& access) {
  ENTOMB_LET(const TreeStore::Origin origin, origin_of(request, access));
  ENTOMB_LET(TreeStore::Held own, store.find_pulled(request.principal, origin));
  return own || request.principal.empty() ? own : store.find_pulled("", origin);
}

Result<JobTrees> find_trees(const Request& request, TreeStore& store, const HostAccess& access,
                            TreeStore::Held pulled) {
  JobTrees trees{.image = std::move(pulled)};
  if (!request.image.empty())
    ENTOMB_TRY(in_field("image", ErrorCode::image_failed, add_image(request, store, access, trees)));
  for (size_t i = 0; i < request.caches.size(); ++i)
    ENTOMB_TRY(in_field(cache_field(i), ErrorCode::mount_failed, add_cache(request, i, store, trees)));
  if (!request.image.empty() || request.is_root())
    trees.defaults = std::make_shared<const CommandDefaults>(defaults_of(request, trees.image));
  return trees;
}

}  // namespace entomb
