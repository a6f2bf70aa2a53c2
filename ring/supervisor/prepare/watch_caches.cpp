// Notes what Entomb itself puts into a job's writable caches, so that none of it is stored with them.

#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class WatchCaches final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    if (!has_writable_cache(request)) return std::nullopt;
    return StepNeeds{.held_fds = 1};
  }

 private:
  void begin() override {
    Result<GivenFiles> given = GivenFiles::watch(request(), context_.spec);
    if (!given) return fail(Verdict::start_failed, given.error());
    given_ = std::make_shared<GivenFiles>(std::move(given.value()));
    context_.main.note_given_files_in(given_);
    done();
  }

  Result<> check_command(Command& command) override {
    if (!command.spec().pieces) return success();
    command.note_given_files_in(given_);
    return given_->check_put(*command.spec().pieces);
  }

  std::shared_ptr<GivenFiles> given_;
};

}  // namespace

constinit const StepKind steps::watch_caches = StepKind::of<WatchCaches>("setup");

}  // namespace entomb
