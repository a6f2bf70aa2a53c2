#pragma once

#include <list>

#include "core/store/job_names.hpp"
#include "core/store/state_lock.hpp"
#include "ring/server/metrics.hpp"
#include "ring/server/result_holds.hpp"
#include "ring/server/trail.hpp"

namespace entomb {

// Recorded jobs. Each is in the ledger before it starts, its result is before anyone hears of it, and a principal's
// key names one job for good.
class JobBook {
 public:
  using Found = std::function<void(Result<JobRecord>)>;
  using Listener = Trail::Listener;

  // Waits on a live job for as long as `owner` lives.
  struct Watcher {
    std::weak_ptr<const void> owner;
    Found on_end;
    std::function<void(Stream, std::string_view)> on_output;
    std::function<void(const JobRecord&)> on_start;
  };

  JobBook(const JobBook&) = delete;
  ~JobBook() { supervisor_.count_helpers_with({}); }

  // Blocks while it takes the lock and settles what a crash left.
  static Result<std::unique_ptr<JobBook>> open(Loop& loop, Supervisor& supervisor, StateLock& lock,
                                               const StoreOptions& options, Listener listener);
  // Touches no disk, and so takes no keys.
  static std::unique_ptr<JobBook> in_memory(Loop& loop, Supervisor& supervisor, Listener listener);

  // `done` gets the new job, which has not started yet, or the one that has its key. `hooks` has those that ask for
  // authority, and the book adds the others. A build, which tells no client of it, may have the result and the output.
  void submit(Submission submission, const Caller& caller, JobHooks hooks, Found done);
  // By id or, if it is not empty, by key. Another principal's job is not found, unless none is given.
  void find(const std::optional<std::string>& principal, const std::string& id, const std::string& key, Found done);
  // The same by what a user types: an id, a key, or the start of an id.
  void find_named(const std::optional<std::string>& principal, const std::string& name, const std::string& lane,
                  Found done);
  // Of the jobs that have no result yet, the oldest first.
  [[nodiscard]] std::vector<std::string> live_ids(const std::optional<std::string>& principal) const;
  // Null once it has its result.
  [[nodiscard]] const JobRecord* live_record(const std::string& id) const;
  // `job` must be what find() or submit() has just given.
  void watch(const JobRecord& job, Watcher watcher);
  void cancel(const std::string& id, const Caller& caller);
  // As Supervisor::close().
  void close(const std::string& sandbox, const Caller& caller, const std::string& save,
             std::function<void(Result<>)> decided);
  void cancel_all(const Caller& caller);
  // The JSON of a job that is done. The result does not expire while the source lives.
  PieceSource result_of(const JobRecord& job, const std::string& lane = {});
  void list(const JobQuery& query, const std::string& lane, std::function<void(Result<std::vector<JobRecord>>)> done);
  void settle_artifacts(const JobRecord& job, ArtifactState state, const Caller& caller,
                        std::function<void(Result<>)> done);

  [[nodiscard]] const std::string& digest_secret() const { return secret_; }
  [[nodiscard]] bool idle() const { return live_.empty() && ledger_->idle(); }
  [[nodiscard]] const ResultHolds& holds() const { return holds_; }
  [[nodiscard]] const Metrics& metrics() const { return metrics_; }
  Trail& trail() { return *trail_; }
  Ledger& ledger() { return *ledger_; }

 private:
  struct Live {
    JobRecord record;
    RequestKind kind = RequestKind::job;
    std::vector<Watcher> watchers;
    bool cancelled = false;
    bool closed = false;
    ResultHolds::Hold unrecorded;
    Pending retry;
  };

  JobBook(Loop& loop, Supervisor& supervisor, Listener listener);
  void launch(Submission submission, JobHooks hooks, Live& live);
  void take_result(Live& live, JobResult result);
  void record_end(Live& live, const JobRecord& ended, const std::vector<AuditEvent>& events);
  void announce_end(Live& live, const Result<JobRecord>& ended);
  [[nodiscard]] JobRecord current(JobRecord job) const;

  Loop& loop_;
  Supervisor& supervisor_;
  Listener listener_;
  std::string secret_;
  ResultHolds holds_;
  Metrics metrics_;
  std::unordered_map<std::string, Live> live_;
  // A list is read beside the writes, so by the time it arrives it may have missed some. One entry for each under way.
  using Endings = std::map<std::string, std::pair<std::string, JobEnding>>;  // By job, with its verdict.
  std::list<Endings> ended_during_lists_;
  std::unique_ptr<Ledger> ledger_;
  std::optional<Trail> trail_;
};

}  // namespace entomb
