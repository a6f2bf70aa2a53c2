#pragma once

#include <array>

#include "core/job/capture.hpp"
#include "core/job/lifecycle.hpp"
#include "ring/proxy/proxy.hpp"
#include "ring/supervisor/job_files.hpp"
#include "ring/supervisor/output_pipe.hpp"
#include "ring/supervisor/stdin_feed.hpp"
#include "ring/supervisor/submission.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb {

// Feeds one job's lifecycle with what happens, and carries out its commands.
class Job {
 public:
  // `on_finished`: the job is over and has released what it held. It must not be destroyed from there.
  Job(JobServices& services, Submission submission, JobHooks hooks, std::function<void()> on_finished);

  void admit() { handle(Lifecycle::Admitted{}); }
  void cancel() { handle(Lifecycle::CancelRequested{}); }
  void refuse(Error error) { fail(Verdict::refused, std::move(error)); }
  OutputPipe& pipe(Stream stream) { return streams_[static_cast<size_t>(stream)].pipe; }
  [[nodiscard]] Output output_so_far(Stream stream) const {
    return Capture(streams_[static_cast<size_t>(stream)].capture).finish();
  }
  [[nodiscard]] uint64_t bytes_printed() const { return streams_[0].capture.total() + streams_[1].capture.total(); }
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
  void acquire_sandbox(const SandboxSpec& spec);
  void stage();
  void feed_stdin();
  void close_proxy();
  void take_output(Stream stream, std::string_view bytes);
  void await_report();
  void take_report();
  void take_end(const wire::Report& report, PassedFds& fds);
  void collect();
  void finish();

  JobServices& services_;
  std::shared_ptr<const Request> request_;
  JobHooks hooks_;
  std::function<void()> on_finished_;
  JobResult result_;
  Lifecycle lifecycle_;
  std::vector<Lifecycle::Event> events_;

  Permit permit_;
  std::vector<SandboxSpec::Attachment> attachments_;
  std::unique_ptr<JobFiles> files_;
  std::shared_ptr<const SandboxFiles> remains_;
  Fd stdin_source_;
  bool has_stdin_;
  Sandbox sandbox_;
  std::array<CapturedStream, 2> streams_;
  std::unique_ptr<StdinFeed> stdin_;
  std::unique_ptr<Proxy> proxy_;
  Pending report_;
  Pending timer_;
  bool plan_sent_ = false;
  int wait_status_ = 0;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> admitted_;
  std::optional<Clock::time_point> started_;
  Lifeline lifeline_;
};

}  // namespace entomb
