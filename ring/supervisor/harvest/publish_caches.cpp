// Stores each writable cache that a sandbox which has ended well has changed.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/harvest/publishing.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class PublishCaches final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan&) {
    if (!has_writable_cache(request)) return std::nullopt;
    return needs_for_publishing;
  }

 private:
  // A drain ends a sandbox between two commands, so its caches are as whole as after a close. Its image is not saved,
  // since its work may be only half done.
  [[nodiscard]] bool has_ended_well() const {
    return has_exited_zero(result()) || (context_.was_drained && result().verdict == Verdict::cancelled);
  }

  void begin() override {
    if (!context_.files || !has_ended_well() || context_.lifecycle.is_wrapping_up()) return leave_the_rest();
    publish_next();
  }

  void cut_short() override { leave_the_rest(); }

  void publish_next() {
    const std::vector<Cache>& caches = request().caches;
    while (next_ < caches.size() && caches[next_].read_only) ++next_;
    if (next_ == caches.size()) return done();
    const Cache& cache = caches[next_];
    if (const auto allowed = may_store(context_, TreeStore::Kind::cache, cache.name); !allowed)
      return take(allowed.error());
    Trees& trees = services().trees;
    const Command& main = context_.main;
    TreeRecipe recipe{.base = std::move(context_.trees.caches[next_]),
                      .overlay = context_.number_of_mount(cache_field(next_)),
                      .sandbox = context_.files,
                      .only_if_changed = true,
                      .left_out = main.spec().given_files->list_for(cache_field(next_)),
                      .name = stored_name_of(cache, request()),
                      .most = std::min(trees.share_of(main.permit()), trees.store().options().largest_cache)};
    work_ = trees.keep({main.spec().request, main.permit()}, std::move(recipe),
                       [this](const Result<Trees::Stored>& outcome) { take(outcome); });
  }

  void take(const Result<Trees::Stored>& outcome) {
    const Cache& cache = request().caches[next_++];
    if (outcome) {
      for (const std::string& warning : outcome.value().warnings)
        result().warnings.push_back(formatted("the cache {}: {}", quote(cache.name), warning));
      if (outcome.value().tree) tell_of_stopped_services(context_, "the cache " + quote(cache.name));
    } else {
      tell_unchanged(cache, outcome.error().message);
    }
    publish_next();
  }

  void leave_the_rest() {
    for (const Cache& cache : std::span(request().caches).subspan(next_)) {
      if (cache.read_only || !context_.main.has_started()) continue;
      if (has_ended_well()) {
        // A cancel cannot stop a commit that has begun.
        result().warnings.push_back(formatted("the cache {} may be as it was", quote(cache.name)));
      } else {
        tell_unchanged(cache, "it ended as " + ending_of(result()));
      }
    }
    done();
  }

  void tell_unchanged(const Cache& cache, std::string_view cause) const {
    result().warnings.push_back(formatted("the cache {} stays as it was: {}", quote(cache.name), cause));
  }

  size_t next_ = 0;
};

}  // namespace

constinit const StepKind steps::publish_caches = StepKind::of<PublishCaches>();

}  // namespace entomb
