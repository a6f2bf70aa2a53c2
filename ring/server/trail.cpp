#include "ring/server/trail.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr int64_t any_stranger = -1;

// So many refused calls get a row each, in each such period.
constexpr uint64_t minutes_in_period = 10;
constexpr uint64_t listed_for_a_uid = 200;
constexpr uint64_t listed_for_strangers = 10;

}  // namespace

Trail::Trail(Loop& loop, Ledger& ledger, Listener listener, std::map<std::string, uint64_t> charged)
    : loop_(loop), ledger_(ledger), listener_(std::move(listener)), charged_(std::move(charged)) {
  next_minute_ = loop_.after(std::chrono::minutes(1), [this] { each_minute(); });
}

void Trail::each_minute() {
  write_counts();
  if (++minutes_ % minutes_in_period == 0) {
    refusals_.clear();
    // Old events have expired meanwhile.
    ledger_.charged_events([this](Result<std::map<std::string, uint64_t>> counts) {
      if (counts) charged_ = std::move(counts.value());
    });
  }
  next_minute_ = loop_.after(std::chrono::minutes(1), [this] { each_minute(); });
}

void Trail::note(const AuditEvent& event, Done done) {
  ledger_.note(event, [this, event, done = std::move(done)](const Result<>& noted) {
    was_noted(event);  // The log still gets an event that the disk refused.
    if (done) done(noted);
  });
}

void Trail::was_noted(const AuditEvent& event) {
  if (event.charged) ++charged_[event.principal];
  listener_(event);
}

void Trail::note_refusal(AuditEvent event, bool known, Done done) {
  Refusals& refusals = refusals_[known ? event.caller.uid : any_stranger];
  if (refusals.listed < (known ? listed_for_a_uid : listed_for_strangers)) {
    ++refusals.listed;
    event.charged = false;
    return note(event, std::move(done));
  }
  ++refusals.counted;
  refusals.last = event.caller;
  done(success());
}

void Trail::write_counts() {
  for (auto& [uid, refusals] : refusals_) {
    const uint64_t count = std::exchange(refusals.counted, 0);
    if (count == 0) continue;
    note({.event = uid == any_stranger ? "denied" : "refused",
          .caller = refusals.last,
          .detail = formatted("{} by {}, too many to list", counted(count, "more call"),
                              uid == any_stranger ? "uids that are not let in" : "this uid"),
          .charged = false,
          .calls = count});
  }
}

Result<> Trail::check_share(const std::string& principal, uint64_t most) const {
  const auto found = charged_.find(principal);
  if (found == charged_.end() || found->second < most) return success();
  return make_error(ErrorCode::trail_full,
                    "{} has its share of the audit trail, {} events; the policy's max_events sets that",
                    quote(principal), most);
}

void Trail::insist(const std::string& key, std::function<void(Done)> attempt) {
  if (!overdue_keys_.insert(key).second) return;
  overdue_.emplace_back(key, std::move(attempt));
  if (overdue_.size() == 1) next_try_ = loop_.after(std::chrono::seconds(1), [this] { try_next(); });
}

void Trail::try_next() {
  const auto attempt = overdue_.front().second;
  attempt([this](const Result<>& outcome) {
    const bool still_full = !outcome && outcome.error().is(ErrorCode::state_failed);
    if (still_full) overdue_.push_back(overdue_.front());
    if (!still_full) overdue_keys_.erase(overdue_.front().first);
    overdue_.pop_front();
    if (!overdue_.empty()) next_try_ = loop_.after(std::chrono::seconds(still_full ? 1 : 0), [this] { try_next(); });
  });
}

}  // namespace entomb
