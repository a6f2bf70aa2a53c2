#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/job/split_result.hpp"
#include "core/store/audit_event.hpp"
#include "core/store/job_state.hpp"

namespace entomb {

// How a job ended, for listings.
struct JobEnding {
  std::optional<int64_t> exit_code;
  std::optional<int64_t> signal;
  std::optional<int64_t> wall_ns;  // Unset if it never ran.
  std::string error;               // The start of its message.
};

// Holds no environment value, no standard input and no input.
struct JobRecord {
  std::string id;
  std::string principal;
  std::string key;
  std::string request_digest;
  std::string verb;
  std::string repo;
  std::string command;                        // The start of it, for listings.
  std::map<std::string, std::string> labels;  // Likewise, those that fit.
  Caller caller;
  int64_t submitted_ns = 0;
  JobState state = JobState::queued;
  std::string verdict;
  JobEnding ending;
  uint64_t result_bytes = 0;
  int64_t number = 0;  // Later jobs have higher ones.
  ArtifactState files = ArtifactState::quarantined;
  size_t result_parts = 0;
  // Only where the result happens to be in memory. Otherwise Records::read_result() has it.
  std::shared_ptr<const SplitResult> result;
  std::vector<std::string> retry;  // Only for claim(): the verdicts of an earlier job that this one may follow.
};

AuditEvent event_for(const JobRecord& job, std::string event, const Caller& caller, std::string detail = {});
AuditEvent event_for(const JobRecord& job, ArtifactState state, const Caller& caller);

// Asks for the `newest` jobs that match, a page at a time, and the oldest of them first.
struct JobQuery {
  static constexpr size_t shortest_prefix = 4;

  [[nodiscard]] bool matches(const JobRecord& job) const;

  std::optional<std::string> principal;  // Unset: everyone's.
  std::string name;                      // If not empty: a key, or the start of an id.
  int64_t newest = 0;
  int64_t before = INT64_MAX;  // Only jobs with a lower number.
  int64_t after = 0;           // The number of the last job of the page before.
};

// Job records and the audit trail. Every call blocks, and does a bounded amount of work. A change and its audit event
// belong in one transaction().
class Records {
 public:
  static constexpr auto key_life = std::chrono::days(30);  // Beyond the result's own.
  static constexpr int64_t page_size = 1000;               // Of the protocol's audit pages.
  static constexpr int64_t most_listed = 10'000;           // In one of the protocol's lists.
  static constexpr int64_t rows_at_once = 100;
  static constexpr std::string_view why_lost = "the supervisor died before the job had a result";
  // Whether a client is still to be sent this job's result, which must then stay.
  using IsOwed = std::function<bool(const std::string& id)>;

  struct AuditStretch {
    std::vector<AuditEvent> events;
    std::optional<int64_t> go_on_after;  // Unset at the trail's end.
  };

  static Result<Records> open(const std::string& state);
  static bool exist_in(const std::string& state);

  Result<> transaction(const std::function<Result<>()>& body) { return database_->transaction(body); }
  // Whether the file was found deleted or replaced. Any thread may ask.
  [[nodiscard]] bool is_gone() const { return database_->is_gone(); }
  // What keeps this state's request digests from giving secrets away.
  Result<std::string> digest_secret();

  // Records the job, unless its principal has a job with its key: then returns that, or takes the key over if it is to
  // be retried. `if_lost` is the JSON that stands as its result if the supervisor dies first.
  Result<std::optional<JobRecord>> claim(const JobRecord& job, std::string_view if_lost);
  // Stores these parts of job.result. They count only once finish() has been called. The first part takes the place of
  // `if_lost`, so it belongs in the same transaction as that.
  Result<> store_parts(const JobRecord& job, size_t first, size_t end);
  Result<> finish(const JobRecord& job);
  Result<> note(const AuditEvent& event);
  // Moves a job's artifacts on to `state`, and notes `event`. Nothing goes back from discarded to adopted, so racing
  // callers leave the state that the quarantine has. Returns whether anything changed.
  Result<bool> settle(const std::string& id, ArtifactState state, const AuditEvent& event);
  // Makes `lost` every job that is not done. Their processes must be gone.
  Result<std::vector<AuditEvent>> recover();

  // Both drop a batch, and return whether there may be more to drop. shrink_results() takes the oldest results of the
  // principal that holds the most, until all results together are within `most`.
  Result<bool> expire(Duration retention, const IsOwed& is_owed);
  Result<bool> shrink_results(Size most, const IsOwed& is_owed);

  // Only a search by id may leave the principal out.
  Result<std::optional<JobRecord>> find(const std::optional<std::string>& principal, const std::string& id,
                                        const std::string& key = {});
  // Appends the JSON of a few parts from `first` on, and returns how many. None means that the result has expired.
  Result<size_t> read_result(const JobRecord& job, size_t first, std::string& json);
  // Up to rows_at_once.
  Result<std::vector<JobRecord>> list(const JobQuery& query);
  // Up to `most` events, from a stretch of the trail that is short enough to search quickly.
  Result<AuditStretch> audit(const AuditFilter& filter, size_t most = rows_at_once);
  // The events that count against each principal's share.
  Result<std::map<std::string, uint64_t>> charged_events();

 private:
  explicit Records(std::unique_ptr<Database> database) : database_(std::move(database)) {}
  Result<> drop_result(int64_t number);
  Result<std::vector<JobRecord>> list_named(const JobQuery& query);

  std::unique_ptr<Database> database_;
};

// For files that this process has adopted or discarded without a server. Does nothing unless the job is on record.
Result<> record_settlement(const std::string& state_folder, const std::string& principal, const std::string& id,
                           ArtifactState state);

}  // namespace entomb
