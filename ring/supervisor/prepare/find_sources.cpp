// Looks up all that is to be mounted: the image, the caches, the scratch folder, and the host's files.

#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"
#include "sandbox/supervisor/specs/sources.hpp"

namespace entomb {
namespace {

class FindSources final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    // The locks on its trees, and the store's own files.
    const size_t for_trees = uses_trees(request) ? 6 + request.caches.size() : 0;
    return StepNeeds{.held_fds = for_trees + 2 * request.overlays.size()};
  }

 private:
  struct Found {
    SandboxSpec spec;
    JobTrees trees;
    std::shared_ptr<const TemporaryFolder> scratch;
    MissingControls missing;  // What its scratch folder cannot enforce.
  };

  void begin() override {
    const bool blocks = has_host_sources(request()) || uses_trees(request()) || !context_.spec.attachments.empty();
    auto find = [request = context_.main.spec().request, seed = context_.spec, access = context_.main.file_access(),
                 identity = services().launcher.identity(), &workers = services().workers,
                 &store = services().trees.store(),
                 pulled = context_.trees.image](std::stop_token stop) mutable -> Result<Found> {
      access.stop = std::move(stop);
      ENTOMB_LET(JobTrees trees, find_trees(*request, store, access.access, std::move(pulled)));
      std::ranges::move(std::exchange(trees.attachments, {}), std::back_inserter(seed.attachments));
      ENTOMB_LET(Sources sources, find_sources(*request, std::move(seed), access, identity));
      Found found{std::move(sources.spec), std::move(trees)};
      if (sources.scratch) {
        // Shared here on the worker, so that it is removed off the loop even if the step is withdrawn.
        found.scratch = workers.share(std::move(sources.scratch->folder));
        found.missing = std::move(sources.scratch->missing);
      }
      return found;
    };
    const auto take = [this](Result<Found> found) {
      const Result<> taken = found ? keep(std::move(found.value())) : found.error();
      taken ? done() : fail(Verdict::refused, taken.error());
    };
    work_ = services().workers.start_if(blocks, std::move(find), take, request().principal);
  }

  Result<> keep(Found found) {
    context_.spec = std::move(found.spec);
    context_.trees = std::move(found.trees);
    context_.scratch = std::move(found.scratch);
    context_.main.set_defaults(context_.trees.defaults);
    if (context_.trees.image) result().image = context_.trees.image->digest;
    if (found.missing.empty()) return success();
    context_.missing.merge(found.missing);
    return settle_controls(request(), context_.missing, result());
  }
};

}  // namespace

constinit const StepKind steps::find_sources = StepKind::of<FindSources>();

}  // namespace entomb
