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
  // Some of the files may lie beneath an overlay: in an image, a cache or a checkout on disk. Each of those can be
  // removed once nobody holds it.
  struct FilesWithSources {
    std::shared_ptr<const SandboxFiles> files;
    JobTrees trees;
    std::shared_ptr<const SandboxFiles> checkout;
  };

  void begin() override {
    if (context_.files) {
      const auto all = std::make_shared<const FilesWithSources>(
          FilesWithSources{context_.files, context_.trees, context_.main.checkout});
      context_.main.hooks().on_files({all, all->files.get()});
    }
    done();
  }
};

}  // namespace

constinit const StepKind steps::hand_over = StepKind::of<HandOver>("collect");

}  // namespace entomb
