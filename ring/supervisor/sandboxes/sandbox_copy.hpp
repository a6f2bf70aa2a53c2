#pragma once

#include "sandbox/image/job_trees.hpp"

namespace entomb {

// An open sandbox's files, as they were at one instant.
struct SandboxCopy {
  JobTrees trees;  // The caches are there only for a fork.
  std::vector<std::string> warnings;
  // These two let a fork make its diff.
  std::shared_ptr<const SandboxFiles> checkout;
  std::string commit;
  std::optional<std::vector<std::string>> changed_rules;  // See StepContext.
};

using Copied = std::function<void(Result<SandboxCopy>)>;

}  // namespace entomb
