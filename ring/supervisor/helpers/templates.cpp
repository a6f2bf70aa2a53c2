#include "ring/supervisor/helpers/templates.hpp"

namespace entomb {
namespace {

// About how many warm starts it takes to save what the making of their template has cost.
constexpr uint64_t uses_to_pay = 16;

bool has_dump(const Result<WarmStart>& outcome) { return outcome && outcome.value().dump; }

}  // namespace

Ticket Templates::obtain(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments,
                         const Permit& permit, Receiver receiver) {
  if (bounds_.most_entries == 0 || !can_thaw()) {
    receiver(WarmStart{.why_cold = can_thaw() ? "reuse is turned off" : "a warm start needs an x86-64 processor"});
    return {};
  }
  HelperJob job = template_job(command, attachments, cache_.capacity(), permit.ceilings);
  const std::string key = template_key(job, attachments);
  ++requests_;
  if (Kept* kept = cache_.find(key)) {
    kept->last_use = requests_;
    ++kept->uses;
    if (has_dump(kept->outcome)) kept->expiry = expire(key, bounds_.idle);
    receiver(kept->outcome);
    return {};
  }

  const std::string& principal = command.request->principal;
  std::string why_cold = makings_.is_under_way(key) ? "" : why_not_worth_making(key, principal);
  if (!why_cold.empty()) {
    receiver(WarmStart{.why_cold = std::move(why_cold)});
    return {};
  }
  return makings_.join(key, {std::move(receiver)}, [&](Makings::Flight& flight) {
    auto making = std::make_unique<Making>(Making{key, principal, flight});
    const auto take = [this, &making = *making](const JobResult& helper, std::shared_ptr<const SandboxFiles> files) {
      take_helpers_end(making, helper, std::move(files));
    };
    add_freezer(job);
    making->step = helpers_.start(std::move(job), permit, take);
    return Ticket::keeping_alive(std::move(making));
  });
}

Templates::Demand& Templates::demand_for(const std::string& key, const std::string& principal) {
  if (demands_.find(key) == nullptr) demands_.add(key, principal, {}, {});
  return *demands_.find(key);
}

Size Templates::likely_size(const Demand& demand, const std::string& principal) const {
  if (demand.size.bytes > 0) return demand.size;
  const auto last_used = std::ranges::find_if(
      cache_.entries(), [&](const auto& entry) { return entry.principal == principal && entry.bytes > 0; });
  return last_used == cache_.entries().end() ? Size() : Size{last_used->bytes};
}

// A making costs many cold starts. If each newcomer pushed out the template used longest ago, a rotation through more
// keys than fit would pay that for every job. So a newcomer must first be in more demand than that one.
std::string Templates::why_not_worth_making(const std::string& key, const std::string& principal) {
  Demand& demand = demand_for(key, principal);
  const auto* victim = cache_.next_victim(principal, likely_size(demand, principal));
  const auto count_of = [&](const std::string& owner) {
    return std::ranges::count(cache_.entries(), owner, &FairCache<Kept>::Entry::principal);
  };
  const bool must_compete = victim != nullptr && count_of(victim->principal) <= count_of(principal) + 1;
  if (demand.requests == 0 || (must_compete && victim->thing.last_use > demand.since)) {
    demand.requests = 0;
    demand.since = requests_;
  }
  ++demand.requests;
  if (demand.wasted >= 2 && demand.requests <= uses_to_pay << std::min(demand.wasted, 6U))
    return "its last templates have not paid for their making";
  if (must_compete && demand.requests <= uses_to_pay) return "the places for templates are taken by others in use";
  demand.requests = 0;
  return {};
}

void Templates::take_helpers_end(Making& making, const JobResult& helper, std::shared_ptr<const SandboxFiles> files) {
  const Result<TemplateOutcome> outcome = read_template_outcome(helper);
  if (!outcome) return finish(making, outcome.error(), bounds_.retry);
  if (const auto& [why_cold, is_lasting] = outcome.value(); !why_cold.empty()) {
    return finish(making, WarmStart{.why_cold = why_cold}, is_lasting ? bounds_.lasting_retry : bounds_.retry);
  }

  // The dump keeps all of the helper's files in memory.
  auto open = [files = std::move(files), &workers = workers_](const std::stop_token&) {
    Result<Fd> dump = open_dump(*files);
    if (!dump) return std::pair(WarmStart{.why_cold = dump.error().message}, Size());
    return std::pair(WarmStart{workers.share(std::move(dump.value()))}, files->memory().value_or(unlimited_size));
  };
  const auto take = [this, &making](const std::pair<WarmStart, Size>& opened) {
    finish(making, opened.first, opened.first.dump ? bounds_.idle : bounds_.retry, opened.second);
  };
  making.step = workers_.start_if(true, std::move(open), take, making.principal);
}

void Templates::finish(const Making& making, const Result<WarmStart>& outcome, Duration life, Size size) {
  const std::string& key = making.key;
  demand_for(key, making.principal).size = size;
  Kept kept{outcome, expire(key, life), expire(key, bounds_.oldest), requests_, making.flight.waiters()};
  cache_.add(key, making.principal, std::move(kept), size);
  making.flight.finish(outcome);
}

void Templates::forget(const std::shared_ptr<const Fd>& dump) {
  const auto found = std::ranges::find_if(cache_.entries(), [&](const auto& entry) {
    return has_dump(entry.thing.outcome) && entry.thing.outcome.value().dump == dump;
  });
  if (found != cache_.entries().end()) drop(std::string(found->key));
}

Pending Templates::expire(const std::string& key, Duration delay) {
  return loop_.after(delay, [this, key] { drop(key); });
}

void Templates::drop(const std::string& key) {
  const auto found = std::ranges::find(cache_.entries(), key, &FairCache<Kept>::Entry::key);
  if (has_dump(found->thing.outcome)) {
    Demand& demand = demand_for(key, found->principal);
    demand.wasted = found->thing.uses >= uses_to_pay ? 0 : demand.wasted + 1;
  }
  cache_.remove(key);
}

}  // namespace entomb
