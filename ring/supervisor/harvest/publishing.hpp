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

}  // namespace entomb
