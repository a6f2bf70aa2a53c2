#pragma once

#include "sandbox/image/layer_jobs.hpp"

// The helper that makes a layer of what a job has written, or of a folder.
namespace entomb {

// What a new tree is made of.
struct TreeRecipe {
  // A build's COPY or ADD. See build_jobs.hpp.
  struct Copy {
    std::string input;
    std::optional<SandboxSpec::Attachment> from;
  };

  // At most one of these two is what the tree starts from.
  HeldTree base;
  std::string host_folder;
  // What goes on top, if anything: the folder of this name beneath the sandbox's wire::kept_layers.
  std::shared_ptr<const SandboxFiles> sandbox;
  std::string changes;
  bool hides_workspace = false;                  // The job started without the base's.
  std::string workspace;                         // A further folder of the sandbox, whose files go there.
  std::shared_ptr<const SandboxFiles> checkout;  // What lies beneath that folder, if anything.
  std::string given;                             // For a cache, as GivenFiles lists it.
  std::optional<Copy> copy;                      // In place of a sandbox's changes.

  TreeStore::Name name;  // Without a text, it is for a fork.
  TreeStore::Origin origin;
  bool is_on_host = false;
};

// How many of the base's layers stay as they are. The others are merged into the new one, so that no stack grows deep.
size_t layers_to_keep(const TreeRecipe& recipe, bool can_stack);

HelperJob store_job(const LayerWork& work, const TreeRecipe& recipe, size_t kept, const std::string& draft, Size most);
std::string digest_of_saved(const Layer& top, bool is_on_host, const ImageConfig& config);
wire::Top top_in(const HelperAnswer& answer);
// Unset for a cache that has not changed.
Result<std::optional<TreeStore::Addition>> read_store_answer(const JobResult& helper, const JobIdentity& identity,
                                                             const TreeRecipe& recipe, size_t kept);

}  // namespace entomb
