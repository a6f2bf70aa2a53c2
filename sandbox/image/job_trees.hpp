#pragma once

#include <algorithm>

#include "core/job/command_defaults.hpp"
#include "core/job/request_fields.hpp"
#include "core/layers/layer_stack.hpp"
#include "core/store/tree_store.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// What one sandbox has from the store of images and caches.
struct JobTrees {
  HeldTree image;                         // Null for a folder, which is used in place.
  std::vector<HeldTree> caches;           // As in the request. Null for one that is not there yet.
  std::vector<wire::Top> tops_of_caches;  // Only for a fork, or for a step of a build.
};

inline bool uses_trees(const Request& request) { return !request.image.empty() || !request.caches.empty(); }

inline bool has_writable_cache(const Request& request) {
  return std::ranges::any_of(request.caches, &Cache::is_stored);
}

// These block. The first is for an image that is neither a stored name nor a folder, and gives null if it has yet to be
// pulled.
Result<HeldTree> find_pulled(const Request& request, TreeStore& store, const HostAccess& access);
Result<HeldTree> find_named(const Request& request, TreeStore& store, const HostAccess& access);
// Adds those that `trees` lacks. It blocks if the request uses_trees().
Result<> find_trees(const Request& request, TreeStore& store, const HostAccess& access, JobTrees& trees);
Result<> add_attachments(const Request& request, const JobTrees& trees, TreeStore& store, SandboxSpec& spec);
// The spec's image, which has no layers if the root is the host's. A folder of the host is read through `folder`.
Result<LayerStack> open_image(const SandboxSpec& spec, const HostAccess& access, Fd& folder);
// Fails if its files would show other owners than they had when they were stored.
Result<> check_owners(const Tree& tree, const JobIdentity& identity);
// Null if there are none.
std::shared_ptr<const CommandDefaults> defaults_of(const Request& request, const JobTrees& trees);

// The verbs' caches have names that no caller can give, so that none can put its own code there.
TreeStore::Name stored_name_of(const Cache& cache, const Request& request);
// The field of a cache's attachment.
std::string cache_field(size_t index);

// Blocks. For an image that is not a stored name.
Result<TreeStore::Origin> origin_of(const Request& request, const HostAccess& access);

}  // namespace entomb
