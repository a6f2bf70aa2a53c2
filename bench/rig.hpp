#pragma once

#include <sys/resource.h>

#include <deque>
#include <functional>
#include <vector>

#include "ring/supervisor/supervisor.hpp"

namespace entomb::bench {

inline double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Times, in seconds.
class Samples {
 public:
  double time(const std::function<void()>& action);
  void add(double seconds) { seconds_.push_back(seconds); }
  [[nodiscard]] double percentile(double percent) const;

 private:
  std::vector<double> seconds_;
};

// A supervisor with blocking calls. A job that ends otherwise than expected stops the benchmark.
class Rig {
 public:
  // The limit on open files is the hard one, if that is lower than `open_files`.
  explicit Rig(const SupervisorOptions& options, rlim_t open_files = RLIM_INFINITY);

  JobResult run(const Request& request, Verdict expected = Verdict::exited);
  // Keeps the supervisor busy until `count` have run. The loop is held up for `lag` before each of its turns.
  void run_many(const Request& request, size_t count, Duration lag = {});
  // Waits until all are running, or no more can start, and returns how many are. They are expected to be cancelled.
  size_t start(const Request& request, size_t count);
  // Of those that start() has submitted. Both wait for the results.
  void cancel_oldest();
  void cancel_all();
  void idle(Duration duration);

 private:
  std::string submit(const Request& request, Verdict expected);

  std::unique_ptr<Loop> loop_;
  std::unique_ptr<Supervisor> supervisor_;
  size_t concurrency_;
  size_t started_ = 0;
  std::deque<std::string> to_cancel_;
  size_t unfinished_ = 0;
  JobResult last_;
};

// No higher than the hard limit.
void set_open_files(rlim_t most = RLIM_INFINITY);

// Ends the program with the error's message.
[[noreturn]] void give_up(const std::string& message);

template <class T>
T must(Result<T> result) {
  if (!result) give_up(result.error().message);
  return std::move(result.value());
}

// Plain processes, for comparison.
// With a `standard_input`, its output goes to /dev/null.
pid_t spawn(const std::vector<std::string>& argv, const char* standard_input = nullptr);
void reap(pid_t pid);
// Returns once they are dead.
void kill_all(const std::vector<pid_t>& pids, bool with_orphans = false);

}  // namespace entomb::bench
