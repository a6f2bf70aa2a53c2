#pragma once

#include "core/job/request_fields.hpp"
#include "core/store/tree_store.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// What one sandbox has from the store of images and caches.
struct JobTrees {
  bool needs_pull = false;              // If so, the rest is empty.
  TreeStore::Held image;                // Null for a folder, which is used in place.
  std::vector<TreeStore::Held> caches;  // As in the request. Null for one that is not there yet.
  std::vector<SandboxSpec::Attachment> attachments;
  std::shared_ptr<const CommandDefaults> defaults;  // Null if there are none.
};

inline bool uses_trees(const Request& request) { return !request.image.empty() || !request.caches.empty(); }

// Whether it may be saved, or change a cache. An open sandbox can be told to save as it is closed.
bool may_publish(const Request& request, RequestKind kind);

// It blocks if the request uses_trees(). `pulled` is its image, if that has just been pulled.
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
