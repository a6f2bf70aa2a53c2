// Stores each writable cache that a sandbox which has ended well has changed.

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/harvest/publishing.hpp"
#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/supervisor/reports/unfinished.hpp"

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
    return has_exited_zero(result()) || (context_.closing == Closing::drain && result().verdict == Verdict::cancelled);
  }

  // Init watches the caches while it stops the background processes. It ignores this if it is watching already.
  void note_closing() override {
    if (context_.closing != Closing::idle)
      context_.init.send(wire::Instruction::Kind::prepare_to_store, wire::main_command);
  }

  void note_report(const wire::Report& report, PassedFds&) override { unfinished_.take(report); }

  void begin() override {
    if (!context_.files || !has_ended_well() || context_.lifecycle.is_wrapping_up()) return leave_the_rest();
    publish_next();
  }

  void cut_short() override { leave_the_rest(); }

  void publish_next() {
    const std::vector<Cache>& caches = request().caches;
    while (next_ < caches.size() && !caches[next_].is_stored()) ++next_;
    if (next_ == caches.size()) return done();
    Result<TreeRecipe> recipe = recipe_for(caches[next_]);
    if (!recipe) return take(recipe.error());
    const Command& main = context_.main;
    work_ = services().trees.keep({main.spec().request, main.permit()}, std::move(recipe.value()),
                                  [this](const Result<Trees::Stored>& outcome) { take(outcome); });
  }

  Result<TreeRecipe> recipe_for(const Cache& cache) {
    const size_t mount = context_.number_of_mount(cache_field(next_));
    ENTOMB_TRY(may_store(context_, TreeStore::Kind::cache, cache.name));
    ENTOMB_TRY(unfinished_.check(mount));
    TreeRecipe recipe = cache_recipe(context_, context_.files, next_);
    context_.trees.caches[next_].reset();  // So that it can give way to its successor.
    recipe.name = stored_name_of(cache, request());
    ENTOMB_LET(recipe.given, context_.main.spec().given_files->list_for(mount));
    return recipe;
  }

  void take(const Result<Trees::Stored>& outcome) {
    const Cache& cache = request().caches[next_++];
    if (outcome) {
      for (const std::string& warning : outcome.value().warnings)
        result().warnings.push_back(formatted("the cache {}: {}", quote(cache.name), warning));
    } else {
      tell_unchanged(cache, outcome.error().message);
    }
    publish_next();
  }

  void leave_the_rest() {
    for (const Cache& cache : std::span(request().caches).subspan(next_)) {
      if (!cache.is_stored() || !context_.main.has_started()) continue;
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
  UnfinishedTrees unfinished_;
};

}  // namespace

constinit const StepKind steps::publish_caches = StepKind::of<PublishCaches>("caches");

}  // namespace entomb
