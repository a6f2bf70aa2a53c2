#pragma once

#include "core/store/state_lock.hpp"
#include "ring/server/ledger.hpp"

namespace entomb {

// Recorded jobs. Each is in the ledger before it starts, its result is before anyone hears of it, and a principal's
// key names one job for good.
class JobBook {
 public:
  using Found = std::function<void(Result<JobRecord>)>;
  // Gets each audit event once it is on disk.
  using Listener = std::function<void(const AuditEvent&)>;

  // Waits on a live job for as long as `owner` lives.
  struct Watcher {
    std::weak_ptr<const void> owner;
    Found on_end;
    std::function<void(Stream, std::string_view)> on_output;
  };

  // Blocks while it takes the lock and settles what a crash left.
  static Result<std::unique_ptr<JobBook>> open(Loop& loop, Supervisor& supervisor, StateLock& lock,
                                               const StoreOptions& options, Listener listener);
  // Touches no disk, and so takes no keys.
  static std::unique_ptr<JobBook> in_memory(Loop& loop, Supervisor& supervisor, Listener listener);

  // `done` gets the new job, which has not started yet, or the one that has its key.
  void submit(Submission submission, const Caller& caller, std::function<Result<>(Permit&)> on_admission, Found done);
  // By id or, if it is not empty, by key. Another principal's job is not found.
  void find(const std::string& principal, const std::string& id, const std::string& key, Found done);
  // `job` must be what find() or submit() has just given.
  void watch(const JobRecord& job, Watcher watcher);
  void cancel(const std::string& id, const Caller& caller);
  void cancel_all(const Caller& caller);
  void list(const std::string& principal, int64_t count, std::function<void(Result<std::vector<JobRecord>>)> done);
  void note(AuditEvent event, std::function<void(Result<>)> done = {});
  void settle_artifacts(const JobRecord& job, ArtifactState state, const Caller& caller,
                        std::function<void(Result<>)> done);

  [[nodiscard]] const std::string& digest_secret() const { return secret_; }
  [[nodiscard]] bool idle() const { return live_.empty() && ledger_->idle(); }
  Ledger& ledger() { return *ledger_; }

 private:
  struct Live {
    JobRecord record;
    std::vector<Watcher> watchers;
    bool cancelled = false;
    Pending retry;
  };

  JobBook(Loop& loop, Supervisor& supervisor, Listener listener)
      : loop_(loop), supervisor_(supervisor), listener_(std::move(listener)) {}
  void launch(Submission submission, std::function<Result<>(Permit&)> on_admission, Live& live);
  void record_end(Live& live, const std::shared_ptr<const JobResult>& result);
  [[nodiscard]] JobRecord current(JobRecord job) const;

  Loop& loop_;
  Supervisor& supervisor_;
  Listener listener_;
  std::string secret_;
  std::unordered_map<std::string, Live> live_;
  std::unique_ptr<Ledger> ledger_;
};

}  // namespace entomb
