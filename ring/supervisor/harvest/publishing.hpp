#pragma once

#include "ring/supervisor/steps/step.hpp"

// What the saving of an image and the publishing of a cache have in common.
namespace entomb {

constexpr StepNeeds needs_for_publishing{.passing_fds = fds_for_helper, .files = true, .layers = true};

inline bool has_exited_zero(const JobResult& result) {
  return result.verdict == Verdict::exited && result.exit_code == 0;
}

// Whether the files are whole, and the principal may still store them under this name.
Result<> may_store(const StepContext& context, TreeStore::Kind kind, const std::string& name);

// Without a name, it is for a fork.
TreeRecipe image_recipe(const StepContext& context, std::shared_ptr<const SandboxFiles> files, const std::string& name);
// For the cache of this number in the request. It lacks a name, and the list of given files.
TreeRecipe cache_recipe(const StepContext& context, std::shared_ptr<const SandboxFiles> files, size_t number);

// Adds a warning for each overlay, since the image of this name lacks its files.
void tell_of_overlays(const Request& request, const std::string& name, std::vector<std::string>& warnings);

}  // namespace entomb
