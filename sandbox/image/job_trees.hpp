#pragma once

#include <algorithm>

#include "core/job/request_fields.hpp"
#include "core/store/tree_store.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// What one sandbox has from the store of images and caches.
struct JobTrees {
  TreeStore::Held image;                // Null for a folder, which is used in place.
  std::vector<TreeStore::Held> caches;  // As in the request. Null for one that is not there yet.
  std::vector<SandboxSpec::Attachment> attachments;
  std::shared_ptr<const CommandDefaults> defaults;  // Null if there are none.
};

inline bool uses_trees(const Request& request) { return !request.image.empty() || !request.caches.empty(); }

inline bool has_writable_cache(const Request& request) {
  return !std::ranges::all_of(request.caches, &Cache::read_only);
}

// Blocks. For an image that is neither a stored name nor a folder. Null if it has yet to be pulled.
Result<TreeStore::Held> find_pulled(const Request& request, TreeStore& store, const HostAccess& access);
// It blocks if the request uses_trees(). `pulled` is its image, if that is one that is pulled.
Result<JobTrees> find_trees(const Request& request, TreeStore& store, const HostAccess& access, TreeStore::Held pulled);

// Whether a mount, an overlay or a cache is at /workspace itself.
bool has_mounted_workspace(const Request& request);

// The verbs' caches have names that no caller can give, so that none can put its own code there.
TreeStore::Name stored_name_of(const Cache& cache, const Request& request);
// The field of a cache's attachment.
std::string cache_field(size_t index);

// Blocks. For an image that is not a stored name.
Result<TreeStore::Origin> origin_of(const Request& request, const HostAccess& access);

}  // namespace entomb
