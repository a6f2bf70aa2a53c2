#include "sandbox/image/job_trees.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"
#include "sandbox/image/layer_jobs.hpp"

namespace entomb {
namespace {

// A digest is only another way to name an image, so it takes the grant of one of the image's names, or of itself.
Result<bool> is_digest_granted(const std::string& digest, const std::string& owner, TreeStore& store,
                               const HostAccess& access) {
  if (access.grants_stored_image(digest)) return true;
  ENTOMB_LET(const auto images, store.list(owner, TreeStore::Kind::image));
  const auto is_it = [&](const TreeStore::Listed& image) {
    return image.digest == digest && access.grants_stored_image(image.name);
  };
  if (std::ranges::any_of(images, is_it)) return true;
  // What a failed build has left takes the grant of the image that it was to become.
  ENTOMB_LET(auto steps, store.list(owner, TreeStore::Kind::step));
  return std::ranges::any_of(steps, [&](const TreeStore::Listed& step) {
    const std::string_view start = TreeStore::before_failure;
    return step.name.starts_with(start) && is_it({step.name.substr(start.size()), step.digest});
  });
}

}  // namespace

// The operator's images have no principal, and serve all. A verb's name means only those, or its caller could save
// another in their place.
Result<HeldTree> find_named(const Request& request, TreeStore& store, const HostAccess& access) {
  bool is_withheld = false;
  for (const std::string& owner : {request.verb.empty() ? request.principal : "", std::string()}) {
    ENTOMB_LET(HeldTree image, store.find({owner, TreeStore::Kind::image, request.image}));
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

TreeStore::Name stored_name_of(const Cache& cache, const Request& request) {
  return {cache.from.empty() ? request.principal : cache.from, TreeStore::Kind::cache,
          request.verb.empty() ? cache.name : "verb/" + cache.name};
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

Result<HeldTree> find_pulled(const Request& request, TreeStore& store, const HostAccess& access) {
  ENTOMB_LET(const TreeStore::Origin origin, origin_of(request, access));
  ENTOMB_LET(HeldTree own, store.find_pulled(request.principal, origin));
  return own || request.principal.empty() ? own : store.find_pulled("", origin);
}

Result<> find_trees(const Request& request, TreeStore& store, const HostAccess& access, JobTrees& trees) {
  if (!trees.image && ImageRef::parse(request.image).kind == ImageRef::Kind::folder) {
    ENTOMB_TRY(in_field("image", ErrorCode::image_failed, origin_of(request, access)));
  } else if (!trees.image && !request.image.empty()) {
    ENTOMB_LET(trees.image, in_field("image", ErrorCode::image_failed, find_named(request, store, access)));
  }
  for (size_t i = trees.caches.size(); i < request.caches.size(); ++i) {
    const TreeStore::Name name = stored_name_of(request.caches[i], request);
    ENTOMB_LET(trees.caches.emplace_back(), in_field(cache_field(i), ErrorCode::mount_failed, store.find(name)));
  }
  return success();
}

Result<> add_attachments(const Request& request, const JobTrees& trees, TreeStore& store, SandboxSpec& spec) {
  using Kind = wire::Mount::Kind;
  if (trees.image) {
    SandboxSpec::Attachment& image = spec.attachments.emplace_back(attachment_of(*trees.image, "image", "/"));
    image.kind = Kind::image;
    image.is_on_host = trees.image->is_on_host;
  } else if (!request.image.empty()) {
    spec.attachments.push_back({"image", request.image, "/", Kind::image, HostAccess::Use::image});
  }
  for (size_t i = 0; i < request.caches.size(); ++i) {
    const Cache& cache = request.caches[i];
    SandboxSpec::Attachment mount{.field = cache_field(i), .to = target_of(cache, request), .use = std::nullopt};
    if (trees.caches[i]) {
      mount = attachment_of(*trees.caches[i], mount.field, mount.to);
    } else {
      ENTOMB_LET(mount.from, in_field(mount.field, ErrorCode::mount_failed, store.empty_folder()));
    }
    mount.kind = cache.read_only ? Kind::read_only : Kind::overlay;
    mount.is_cache = true;
    if (i < trees.tops_of_caches.size()) mount.top = trees.tops_of_caches[i];
    if (cache.is_stored()) mount.writable_cache = cache.name;
    spec.attachments.push_back(std::move(mount));
  }
  return success();
}

Result<LayerStack> open_image(const SandboxSpec& spec, const HostAccess& access, Fd& folder) {
  const auto image = std::ranges::find(spec.attachments, wire::Mount::Kind::image, &SandboxSpec::Attachment::kind);
  if (image == spec.attachments.end() || image->is_on_host) return LayerStack({});
  if (image->use) {
    ENTOMB_LET(folder, access.open(*image->use, image->from, O_PATH));
    return LayerStack({formatted("/proc/self/fd/{}", folder.get())});
  }
  std::vector<std::string> roots = split(image->layers, ':');
  for (std::string& root : roots) root.insert(0, image->from + "/");
  return LayerStack(roots.empty() ? std::vector{image->from} : std::move(roots));
}

Result<> check_owners(const Tree& tree, const JobIdentity& identity) {
  const auto has_other_range = [&](const Layer& layer) {
    return layer.first_uid != 0 && layer.first_uid != identity.first_uid;
  };
  if (std::ranges::none_of(tree.layers, has_other_range)) return success();
  return make_error(ErrorCode::image_failed, "it was stored with a range of ids that Entomb does not have now")
      .with_fix("give Entomb that range again, or make it anew");
}

std::shared_ptr<const CommandDefaults> defaults_of(const Request& request, const JobTrees& trees) {
  const bool has_image_root = trees.image ? !trees.image->is_on_host : !request.image.empty();
  if (!has_image_root && !request.is_root()) return nullptr;
  CommandDefaults defaults;
  if (trees.image) defaults = {trees.image->config.env, trees.image->config.cwd, trees.image->config.argv};
  if (request.repo) defaults.cwd.clear();
  defaults.env.emplace("PATH", search_path_with_sbin);
  return std::make_shared<const CommandDefaults>(std::move(defaults));
}

}  // namespace entomb
