#pragma once

#include <list>
#include <unordered_map>

#include "ring/supervisor/budget.hpp"
#include "ring/supervisor/job.hpp"

namespace entomb {

struct SupervisorOptions {
  size_t concurrency = 1;
  bool build_ahead = true;
  // For the kept output of all running jobs. Unset: half of the host's memory.
  std::optional<Size> output_memory;
  // From leaving the queue to exec.
  Duration setup_limit = std::chrono::minutes(10);
};

// Runs jobs on a loop: the one execution path. Use it only on the loop's thread. Destroying it kills the jobs that are
// left, without results, and blocks until nothing remains of them.
class Supervisor {
 public:
  static Result<std::unique_ptr<Supervisor>> create(Loop& loop, const SupervisorOptions& options);
  Supervisor(const Supervisor&) = delete;
  ~Supervisor();

  // Exactly one result follows, in a later turn of the loop.
  void submit(Submission submission, JobHooks hooks);
  // These do nothing to a job that has finished.
  void cancel(const std::string& id);
  void cancel_all();
  void pause_output(const std::string& id, Stream stream, bool paused);
  void close_output(const std::string& id, Stream stream);

  // While held, no job leaves the queue.
  void set_held(bool held);

  [[nodiscard]] size_t queued() const { return queue_.size(); }
  [[nodiscard]] size_t running() const { return jobs_.size() - queue_.size(); }
  [[nodiscard]] size_t ready_sandboxes() const { return pool_->ready(); }
  Workers& workers() { return *workers_; }

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    Budget needs;
    std::optional<std::list<Entry*>::iterator> place_in_queue;
  };

  Supervisor(Loop& loop, JobIdentity identity) : loop_(loop), launcher_(loop, identity) {}
  Job* find(const std::string& id);
  void admit();
  void finished(Job& job);
  void deliver();

  Loop& loop_;
  std::unique_ptr<Workers> workers_;
  LauncherLink launcher_;
  std::optional<Pool> pool_;
  std::optional<JobServices> services_;
  Budget whole_;
  Budget free_;
  bool held_ = false;
  std::unordered_map<std::string, Entry> jobs_;
  std::list<Entry*> queue_;
  std::deque<std::shared_ptr<Job>> finished_;
  Pending delivery_;
};

}  // namespace entomb
