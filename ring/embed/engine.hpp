#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/job/job_result.hpp"
#include "ring/supervisor/options.hpp"

namespace entomb {

// Entomb inside another program. It runs on threads of its own with every signal blocked, installs no handler, and
// waits only for its own one child process. Any thread may call any method.
class Engine {
 public:
  static Result<std::unique_ptr<Engine>> create(const SupervisorOptions& options);
  Engine(const Engine&) = delete;
  // Kills the jobs that are left, and returns once nothing remains of them. No call may be under way.
  ~Engine();

  // Blocks until the job's result. A bad request gives a `refused` one.
  JobResult run(Request request);

  // Returns the job's id at once. Its result comes from take_results().
  std::string submit(Request request);
  void cancel(const std::string& id);
  // For the host's own poll, epoll or select: readable while results wait.
  [[nodiscard]] int fd() const;
  // Never blocks.
  std::vector<JobResult> take_results();

  // These block. They need SupervisorOptions::store to name a state folder, as collecting does.
  Result<> adopt(const std::string& id, const std::string& folder, bool overwrite = false);
  Result<> discard(const std::string& id);

 private:
  class Thread;
  explicit Engine(std::unique_ptr<Thread> thread);
  std::unique_ptr<Thread> thread_;
};

}  // namespace entomb
