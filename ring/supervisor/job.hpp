#pragma once

#include <array>

#include "core/job/capture.hpp"
#include "core/job/lifecycle.hpp"
#include "ring/loop/workers.hpp"
#include "ring/supervisor/output_pipe.hpp"
#include "ring/supervisor/pool.hpp"
#include "ring/supervisor/stdin_feed.hpp"
#include "ring/supervisor/submission.hpp"

namespace entomb {

class Job;

// What jobs share. It outlives them.
struct JobServices {
  Loop& loop;
  Workers& workers;
  LauncherLink& launcher;
  Pool& pool;
  Duration setup_limit;
  // The job is over and has released what it held. It must not be destroyed before this returns.
  std::function<void(Job&)> on_finished;
};

// Feeds one job's lifecycle with what happens, and carries out its commands.
class Job : public std::enable_shared_from_this<Job> {
 public:
  Job(JobServices& services, Submission submission, JobHooks hooks);

  void admit() { handle(Lifecycle::Admitted{}); }
  void cancel() { handle(Lifecycle::CancelRequested{}); }
  void refuse(Error error) { fail(Verdict::refused, std::move(error)); }
  OutputPipe& pipe(Stream stream) { return streams_[static_cast<size_t>(stream)].pipe; }
  // Once the job has finished.
  void deliver();

  [[nodiscard]] const std::string& id() const { return result_.id; }
  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] bool has_stdin() const { return has_stdin_; }

 private:
  struct CapturedStream {
    OutputPipe pipe;
    Capture capture;
  };

  void handle(Lifecycle::Event event);
  void fail(Verdict verdict, Error error) { handle(Lifecycle::Failed{verdict, std::move(error)}); }
  void perform(Lifecycle::Command command);
  void arm_timer(Clock::time_point time);
  void signal(wire::Signal signal) const;

  void prepare();
  void acquire_sandbox(const Blueprint& blueprint);
  void stage();
  void feed_stdin();
  void take_output(Stream stream, std::string_view bytes);
  void await_report();
  void take_report();
  void take_end(const wire::Report& report);
  void collect();
  void finish();

  // Runs `work` off the loop if it is `heavy`, and then `done` unless the job has finished meanwhile.
  template <class Work, class Done>
  void offload(bool heavy, Work work, Done done) {
    services_.workers.run_if(heavy, std::move(work), [weak = weak_from_this(), done = std::move(done)](auto outcome) {
      const auto job = weak.lock();
      if (job && job->lifecycle_.phase() != Lifecycle::Phase::done) done(std::move(outcome));
    });
  }

  JobServices& services_;
  std::shared_ptr<const Request> request_;
  JobHooks hooks_;
  JobResult result_;
  Lifecycle lifecycle_;
  std::vector<Lifecycle::Event> events_;

  Fd stdin_source_;
  bool has_stdin_;
  Sandbox sandbox_;
  std::array<CapturedStream, 2> streams_;
  std::unique_ptr<StdinFeed> stdin_;
  Pending report_;
  Pending timer_;
  int wait_status_ = 0;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> admitted_;
  std::optional<Clock::time_point> started_;
};

}  // namespace entomb
