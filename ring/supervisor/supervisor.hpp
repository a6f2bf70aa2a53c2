#pragma once

#include <unordered_map>

#include "ring/supervisor/budget.hpp"
#include "ring/supervisor/job.hpp"
#include "ring/supervisor/options.hpp"

namespace entomb {

// Runs jobs on a loop: the one execution path. Use it only on the loop's thread. Destroying it kills the jobs that are
// left, without results, and blocks until nothing remains of them. SIGPIPE must be blocked or ignored on that thread.
class Supervisor final : Helpers {
 public:
  // `lock` is held open until the last process of the last job is dead, even if the supervisor is killed.
  static Result<std::unique_ptr<Supervisor>> create(Loop& loop, const SupervisorOptions& options, Fd lock = {});
  static Result<std::unique_ptr<Supervisor>> create(Loop& loop, const SupervisorOptions& options,
                                                    const JobIdentity& identity, LauncherStarter starter);
  Supervisor(const Supervisor&) = delete;
  ~Supervisor();

  // Exactly one result follows, in a later turn of the loop.
  void submit(Submission submission, JobHooks hooks);
  // These do nothing to a job that has finished.
  void cancel(const std::string& id);
  void cancel_all();
  void pause_output(const std::string& id, Stream stream, bool paused);
  void close_output(const std::string& id, Stream stream);
  // While a share is held back, its jobs stay in the queue.
  void hold_back(const std::string& share, bool held);
  // What a running job has printed so far, as its result would keep it.
  [[nodiscard]] Output output_so_far(const std::string& id, Stream stream);
  // Of both streams together: how much that would copy at most now, and ever.
  struct KeptBytes {
    uint64_t now = 0;
    uint64_t most = 0;
  };
  [[nodiscard]] KeptBytes kept_bytes(const std::string& id);

  [[nodiscard]] size_t queued() const { return queue_.size(); }
  [[nodiscard]] size_t running() const { return whole_.jobs - free_.jobs; }
  [[nodiscard]] size_t ready_sandboxes() const { return pool_->ready(); }
  Workers& workers() { return *workers_; }
  Quarantine& store() { return store_; }

 private:
  struct Entry {
    std::unique_ptr<Job> job;
    Budget needs;
    std::optional<JobQueue<Entry*>::Place> place;  // A helper has none.
  };

  Supervisor(Loop& loop, JobIdentity identity, const StoreOptions& store, LauncherStarter starter)
      : loop_(loop), store_(store), launcher_(loop, identity, std::move(starter)) {}
  Ticket start(HelperJob job, HostAccess access, Receiver receiver) override;
  Entry& add(Submission submission, JobHooks hooks);
  Job* find(const std::string& id);
  void admit();
  void finished(const std::string& id);
  void deliver();

  Loop& loop_;
  Quarantine store_;
  std::unique_ptr<Workers> workers_;
  LauncherLink launcher_;
  std::optional<Pool> pool_;
  std::optional<Checkouts> checkouts_;
  std::optional<JobServices> services_;
  Budget whole_;
  Budget free_;
  bool closing_ = false;
  std::unordered_map<std::string, Entry> jobs_;
  JobQueue<Entry*> queue_;
  std::deque<std::unique_ptr<Job>> finished_;
  Pending delivery_;
};

}  // namespace entomb
