#pragma once

#include "core/job/job_result.hpp"
#include "core/job/permit.hpp"
#include "core/store/tree_store.hpp"
#include "sandbox/git/git_remote.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

// The helpers for images and caches. Each takes its principal and its waivers from `parent`, the request that it works
// for. One fetches an image into its own workspace, and the other writes a tree into the store.
namespace entomb {

// What a fetch is given, beside the request.
struct FetchAccess {
  Network network;
  Credential credential;
  std::map<std::string, std::string> known;  // By digest, the names of those images that need no unpacking.
};

// Blocks.
Result<FetchAccess> find_fetch_access(const Request& parent, const HostAccess& access, TreeStore& store);
// `room` is for the image's layers and its files together.
HelperJob fetch_job(const Request& parent, const HelperLimits& limits, const FetchAccess& access, Size room);

struct FetchedImage {
  std::string digest;
  std::optional<CommandDefaults> defaults;  // Unset if the digest is known, so that nothing was unpacked.
};
Result<FetchedImage> read_fetched(const JobResult& helper, const Credential& credential, Size room);

// What a new tree is made of.
struct TreeRecipe {
  TreeStore::Held base;
  // At most one of these two says what goes on top of that.
  std::optional<SandboxSpec::Attachment> folder;
  std::optional<size_t> overlay;  // Its number among the mounts of `sandbox`.
  std::shared_ptr<const SandboxFiles> sandbox;
  bool with_workspace = false;  // Of `sandbox`.
  // In place of that, the number of an overlay at its /workspace. Only what the job wrote there is taken.
  std::optional<size_t> workspace_overlay;
  bool only_if_changed = false;
  std::string left_out;  // What stays as `base` has it, as GivenFiles lists it.

  // These are for the store.
  TreeStore::Name name;
  TreeStore::Origin origin;
  std::string digest;  // If empty, it is made from the files.
  CommandDefaults defaults;
  Size most;
};

HelperJob store_job(const Request& parent, const HelperLimits& limits, const TreeRecipe& recipe, const TreeStore& store,
                    const Tree& draft);

struct FilledTree {
  bool is_unchanged = false;
  std::string digest;
  Size size;
  std::vector<std::string> warnings;
};
Result<FilledTree> read_filled(const JobResult& helper, Size most);

}  // namespace entomb
