// Gives the files of a helper or a partner to whoever started it, in place of collecting them.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class HandOver final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    const bool is_wanted =
        plan.role == Plan::Role::helper || (plan.role == Plan::Role::partner && !request.collect.empty());
    if (!is_wanted) return std::nullopt;
    return StepNeeds{.files = true};
  }

 private:
  // Some of the files may lie in an image or a cache, which the store removes once it is replaced and nobody holds it.
  struct FilesWithTrees {
    std::shared_ptr<const SandboxFiles> files;
    JobTrees trees;
  };

  void begin() override {
    if (context_.files) {
      const auto both = std::make_shared<const FilesWithTrees>(FilesWithTrees{context_.files, context_.trees});
      context_.main.hooks().on_files({both, both->files.get()});
    }
    done();
  }
};

}  // namespace

constinit const StepKind steps::hand_over = StepKind::of<HandOver>();

}  // namespace entomb
