#include "ring/supervisor/job.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/space_hint.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"
#include "sandbox/supervisor/reports/report.hpp"
#include "sandbox/supervisor/specs/command_spec.hpp"

namespace entomb {

Job::Job(JobServices& services, Submission submission, JobHooks hooks, std::function<void()> on_finished)
    : services_(services),
      request_(std::move(submission.request)),
      hooks_(std::move(hooks)),
      on_finished_(std::move(on_finished)),
      result_(std::move(submission.identity)),
      lifecycle_(request_->limits.grace),
      permit_(std::move(submission.permit)),
      attachments_(std::move(submission.attachments)),
      stdin_source_(std::move(submission.standard_input)),
      has_stdin_(stdin_source_ || request_->standard_input),
      streams_{{{OutputPipe(services.loop), Capture(request_->limits.kept_output())},
                {OutputPipe(services.loop), Capture(request_->limits.kept_output())}}} {}

// A command can cause an event at once. That event waits until the commands before it are done.
void Job::handle(Lifecycle::Event event) {
  events_.push_back(std::move(event));
  if (events_.size() > 1) return;
  for (; !events_.empty(); events_.erase(events_.begin())) {
    for (const auto command : lifecycle_.on(events_.front())) perform(command);
  }
}

void Job::perform(Lifecycle::Command command) {
  using Command = Lifecycle::Command;
  switch (command) {
    case Command::prepare:
      return prepare();
    case Command::stage:
      return stage();
    case Command::arm_setup_timer:
      return arm_timer(Clock::now() + services_.phase_limit);
    case Command::arm_wall_timer:
      return arm_timer(started_.value_or(Clock::now()) + request_->limits.wall);
    case Command::arm_grace_timer:
      return arm_timer(Clock::now() + request_->limits.grace);
    case Command::arm_wrap_up_timer:
      return arm_timer(Clock::now() + std::chrono::milliseconds(50));
    case Command::terminate:
      return signal(wire::Signal::terminate);
    case Command::kill:
      return signal(wire::Signal::kill);
    case Command::collect:
      timer_.reset();
      return collect();
    case Command::stop_collecting:
      return files_->stop();
    case Command::finish:
      return finish();
  }
}

void Job::arm_timer(Clock::time_point time) {
  timer_ = services_.loop.at(time, [this] { handle(Lifecycle::TimerExpired{}); });
}

// If this fails, init is gone, and the socket will say so.
void Job::signal(wire::Signal signal) const {
  send_message(sandbox_.control.get(), &signal, sizeof signal, {}, MSG_DONTWAIT);
}

void Job::prepare() {
  admitted_ = Clock::now();
  if (hooks_.on_admission) {
    if (auto allowed = hooks_.on_admission(permit_); !allowed) return refuse(allowed.error());
  }
  if (auto running = services_.launcher.ensure_running(); !running) return refuse(running.error());
  if (auto settled = settle_controls(*request_, services_.launcher.missing_controls(), result_); !settled) {
    return refuse(settled.error());
  }
  files_ = std::make_unique<JobFiles>(services_, request_, std::move(permit_), result_);
  files_->find({.piped_stdin = has_stdin_, .attachments = std::move(attachments_)}, [this](JobFiles::Found sources) {
    if (hooks_.on_target) std::ranges::for_each(result_.network, hooks_.on_target);  // Those of the fetch.
    if (!sources) return handle(sources.error());
    if (!stdin_source_) stdin_source_ = std::move(sources.value().standard_input);
    acquire_sandbox(sources.value().spec);
  });
}

void Job::acquire_sandbox(const SandboxSpec& spec) {
  services_.pool.acquire(spec, this, [this](Result<Sandbox> sandbox) {
    if (!sandbox) return refuse(sandbox.error());
    sandbox_ = std::move(sandbox.value());
    if (sandbox_.proxy) {
      auto proxy = Proxy::start(services_.loop, std::move(sandbox_.proxy), *request_, hooks_.on_target);
      if (!proxy) return refuse(proxy.error());
      proxy_ = std::move(proxy.value());
    }
    handle(Lifecycle::SandboxAssigned{});
  });
}

void Job::stage() {
  // The socket comes back to the loop to be closed. Closed any sooner, the runner's complaint could overtake the cause.
  services_.workers.run_if(
      !plan_is_small(*request_),
      [request = request_, file_access = files_->file_access(),
       keep_files = files_->wants_remains() || hooks_.on_remains, socket = std::move(sandbox_.plan)]() mutable {
        auto sent = send_plan(*request, file_access, keep_files, socket.get());
        return std::pair(std::move(sent), std::move(socket));
      },
      lifeline_.tie([this](std::pair<Result<std::vector<std::string>>, Fd> outcome) {
        auto& sent = outcome.first;
        if (!sent)
          return fail(sent.error().is(ErrorCode::denied) ? Verdict::refused : Verdict::start_failed, sent.error());
        std::move(sent.value().begin(), sent.value().end(), std::back_inserter(result_.warnings));
        plan_sent_ = true;
        if (lifecycle_.phase() == Lifecycle::Phase::collecting) collect();
      }),
      request_->principal);
  pipe(Stream::out).open(std::move(sandbox_.out), [this](std::string_view bytes) { take_output(Stream::out, bytes); });
  pipe(Stream::err).open(std::move(sandbox_.err), [this](std::string_view bytes) { take_output(Stream::err, bytes); });
  feed_stdin();
  await_report();
}

void Job::feed_stdin() {
  if (stdin_source_) {
    stdin_ = std::make_unique<StdinFeed>(
        services_.loop, std::move(sandbox_.in), std::move(stdin_source_), [this](int error) {
          fail(Verdict::start_failed, os_error("stdin: cannot read it", error, ErrorCode::input_failed));
        });
  } else if (const auto& source = request_->standard_input) {
    stdin_ = std::make_unique<StdinFeed>(services_.loop, std::move(sandbox_.in), std::get<Bytes>(*source).data);
  }
}

void Job::close_proxy() {
  if (proxy_) std::exchange(proxy_, {})->report(result_);
}

void Job::take_output(Stream stream, std::string_view bytes) {
  Capture& capture = streams_[static_cast<size_t>(stream)].capture;
  capture.add(bytes);
  if (hooks_.on_output) hooks_.on_output(stream, bytes);
  if (capture.overflowed() && request_->limits.on_output_limit == OnOutputLimit::kill) {
    handle(Lifecycle::OutputOverflowed{});
  }
}

void Job::await_report() {
  report_ = services_.loop.when_readable(sandbox_.control.get(), [this] { take_report(); });
}

void Job::take_report() {
  for (;;) {
    PassedFds fds;
    const auto report = receive_report(sandbox_.control.get(), fds);
    if (!report && errno == EAGAIN) return await_report();
    if (!report) break;
    if (report->started_ns != 0 && !started_) {
      started_ = Clock::time_point(Duration(report->started_ns));
      handle(Lifecycle::Started{});
      if (hooks_.on_start) hooks_.on_start();
    }
    if (report->kind == wire::Report::Kind::ended) return take_end(*report, fds);
  }
  ::shutdown(sandbox_.control.get(), SHUT_RDWR);  // An init that spoke nonsense exits on this.
  // Init's pidfd turns readable only after the kernel has ended every process in its namespace.
  report_ = services_.loop.when_readable(sandbox_.init.get(), [this] {
    for (auto& stream : streams_) stream.pipe.drain();
    services_.pool.drop_spares();  // If it was the launcher that died, they are dying too.
    handle(Lifecycle::Vanished{});
  });
}

void Job::take_end(const wire::Report& report, PassedFds& fds) {
  for (auto& stream : streams_) stream.pipe.drain();
  if (fds.size() == 3) {
    remains_ = files_->adopt_remains(std::move(fds[0]), std::move(fds[1]), std::move(fds[2]));
  } else if (started_ && (files_->wants_remains() || hooks_.on_remains)) {
    result_.error = make_error(ErrorCode::system, "cannot reach the job's files; check ulimit -n");
  }
  if (!started_) remains_.reset();
  sandbox_.slot_is_clean = !report.pids_hit;
  wait_status_ = report.status;
  const Lifecycle::Ended ended = account_for(report, *request_, services_.launcher.memory_bound(), result_);
  if (streams_[0].capture.overflowed() || streams_[1].capture.overflowed()) result_.limits_hit.emplace_back("output");
  close_proxy();
  // The workspace holds its memory until init has exited. If that is much of the total, the next job must not meet it.
  const std::optional<Size> total = services_.launcher.memory_bound().total;
  if (!total || report.peak_memory < total->bytes / 16) return handle(ended);
  report_ = services_.loop.when_readable(sandbox_.init.get(), [this, ended] { handle(ended); });
}

void Job::collect() {
  // A quick command can end before the worker that staged it has reported its warnings.
  if (started_ && !plan_sent_) return;
  if (lifecycle_.verdict() == Verdict::signaled) result_.signal = WTERMSIG(wait_status_);
  if (lifecycle_.verdict() == Verdict::exited) result_.exit_code = WEXITSTATUS(wait_status_);
  if (!started_ || hooks_.on_remains) return handle(Lifecycle::Collected{});
  files_->collect(std::move(remains_), lifecycle_.was_cancelled(), [this] { handle(Lifecycle::Collected{}); });
}

void Job::finish() {
  timer_.reset();
  report_.reset();
  stdin_.reset();
  close_proxy();
  lifeline_.cut();
  if (files_) files_->abandon();
  services_.pool.withdraw(this);
  if (sandbox_.control) services_.pool.retire(std::move(sandbox_));

  result_.verdict = lifecycle_.verdict().value_or(Verdict::lost);
  if (lifecycle_.error()) result_.error = lifecycle_.error();
  if (result_.verdict == Verdict::wall_limit) result_.limits_hit.emplace_back("wall");
  if (result_.verdict == Verdict::refused) result_.enforced = result_.waived = {};
  const auto now = Clock::now();
  result_.usage.queue = admitted_.value_or(now) - submitted_;
  result_.usage.setup = started_.value_or(now) - admitted_.value_or(now);
  on_finished_();
}

void Job::deliver() {
  result_.out = std::move(streams_[0].capture).finish();
  result_.err = std::move(streams_[1].capture).finish();
  hint_at_full_workspace(*request_, result_);
  if (remains_) hooks_.on_remains(std::move(remains_));
  hooks_.on_result(std::move(result_));
}

}  // namespace entomb
