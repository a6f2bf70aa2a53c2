// Notes what Entomb itself puts into a job's writable caches, so that none of it is stored with them.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class WatchCaches final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    if (!has_writable_cache(request)) return std::nullopt;
    return StepNeeds();
  }

 private:
  void begin() override {
    const std::vector<SandboxSpec::Attachment>& attachments = context_.spec.attachments;
    for (size_t i = 0; i < request().caches.size(); ++i) {
      const Cache& cache = request().caches[i];
      if (cache.read_only) continue;
      const auto mount = std::ranges::find(attachments, cache_field(i), &SandboxSpec::Attachment::field);
      require(mount != attachments.end(), "a cache has no mount");
      given_->watch(*mount, cache.name, !request().verb.empty());
    }
    for (const SandboxSpec::Attachment& attachment : attachments) given_->add_mount_point(attachment);
    context_.main.note_given_files_in(given_);
    done();
  }

  Result<> check_command(Command& command) override {
    return command.spec().pieces ? given_->add_put(*command.spec().pieces) : success();
  }

  std::shared_ptr<GivenFiles> given_ = std::make_shared<GivenFiles>();
};

}  // namespace

constinit const StepKind steps::watch_caches = StepKind::of<WatchCaches>();

}  // namespace entomb
