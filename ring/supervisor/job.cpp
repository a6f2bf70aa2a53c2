#include "ring/supervisor/job.hpp"

#include <sys/wait.h>

#include "core/base/files.hpp"
#include "sandbox/host/controls.hpp"
#include "sandbox/host/explain.hpp"
#include "sandbox/host/plan.hpp"
#include "sandbox/message.hpp"

namespace entomb {
namespace {

using Command = Lifecycle::Command;

struct Sources {
  Blueprint blueprint;
  Fd standard_input;
};

const HostPath* stdin_path(const Request& request) {
  return request.standard_input ? std::get_if<HostPath>(&*request.standard_input) : nullptr;
}

Result<Sources> find_sources(const Request& request, bool has_stdin) {
  Sources sources;
  ENTOMB_LET(sources.blueprint, draw_blueprint(request, has_stdin));
  if (const HostPath* host = stdin_path(request)) {
    auto file = open_at(AT_FDCWD, host->path, O_RDONLY | O_NONBLOCK);
    if (!file) return Error{"input_failed", "stdin: " + file.error().message};
    sources.standard_input = std::move(file.value());
  }
  return sources;
}

}  // namespace

Job::Job(JobServices& services, Submission submission, JobHooks hooks)
    : services_(services),
      request_(std::move(submission.request)),
      hooks_(std::move(hooks)),
      result_(std::move(submission.identity)),
      lifecycle_(request_->limits.grace),
      stdin_source_(std::move(submission.standard_input)),
      has_stdin_(stdin_source_ || request_->standard_input),
      streams_{{{OutputPipe(services.loop), Capture(request_->limits.kept_output())},
                {OutputPipe(services.loop), Capture(request_->limits.kept_output())}}} {}

// A command can cause an event at once. That event waits until the commands before it are done.
void Job::handle(Lifecycle::Event event) {
  events_.push_back(std::move(event));
  if (events_.size() > 1) return;
  for (; !events_.empty(); events_.erase(events_.begin())) {
    for (const Command command : lifecycle_.on(events_.front())) perform(command);
  }
}

void Job::perform(Command command) {
  switch (command) {
    case Command::prepare:
      return prepare();
    case Command::stage:
      return stage();
    case Command::arm_setup_timer:
      return arm_timer(Clock::now() + services_.setup_limit);
    case Command::arm_wall_timer:
      return arm_timer(started_.value_or(Clock::now()) + request_->limits.wall);
    case Command::arm_grace_timer:
      return arm_timer(Clock::now() + request_->limits.grace);
    case Command::terminate:
      return signal(wire::Signal::terminate);
    case Command::kill:
      return signal(wire::Signal::kill);
    case Command::collect:
      return collect();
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
  if (auto running = services_.launcher.ensure_running(); !running) return refuse(running.error());
  if (auto settled = settle_controls(*request_, services_.launcher.missing_controls(), result_); !settled) {
    return refuse(settled.error());
  }
  offload(
      !request_->mounts.empty() || stdin_path(*request_) != nullptr,
      [request = request_, has_stdin = has_stdin_] { return find_sources(*request, has_stdin); },
      [this](Result<Sources> sources) {
        if (!sources) return refuse(sources.error());
        if (!stdin_source_) stdin_source_ = std::move(sources.value().standard_input);
        acquire_sandbox(sources.value().blueprint);
      });
}

void Job::acquire_sandbox(const Blueprint& blueprint) {
  services_.pool.acquire(blueprint, this, [this](Result<Sandbox> sandbox) {
    if (!sandbox) return refuse(sandbox.error());
    sandbox_ = std::move(sandbox.value());
    handle(Lifecycle::SandboxAssigned{});
  });
}

void Job::stage() {
  // The socket comes back to the loop to be closed. Closed any sooner, the runner's complaint could overtake the cause.
  offload(
      !plan_is_small(*request_),
      [request = request_, socket = std::move(sandbox_.plan)]() mutable {
        auto sent = send_plan(*request, socket.get());
        return std::pair(std::move(sent), std::move(socket));
      },
      [this](std::pair<Result<std::vector<std::string>>, Fd> outcome) {
        if (!outcome.first) return fail(Verdict::start_failed, outcome.first.error());
        for (std::string& warning : outcome.first.value()) result_.warnings.push_back(std::move(warning));
      });
  pipe(Stream::out).open(std::move(sandbox_.out), [this](std::string_view bytes) { take_output(Stream::out, bytes); });
  pipe(Stream::err).open(std::move(sandbox_.err), [this](std::string_view bytes) { take_output(Stream::err, bytes); });
  feed_stdin();
  await_report();
}

void Job::feed_stdin() {
  if (stdin_source_) {
    stdin_ = std::make_unique<StdinFeed>(
        services_.loop, std::move(sandbox_.in), std::move(stdin_source_),
        [this](int error) { fail(Verdict::start_failed, os_error("stdin: cannot read it", error, "input_failed")); });
  } else if (const auto& source = request_->standard_input) {
    stdin_ = std::make_unique<StdinFeed>(services_.loop, std::move(sandbox_.in), std::get<Bytes>(*source).data);
  }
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
    wire::Report report;
    const ssize_t size = ::recv(sandbox_.control.get(), &report, sizeof report, MSG_DONTWAIT);
    if (size < 0 && errno == ECONNRESET) continue;  // Init left an order unread. Its reports follow.
    if (size < 0 && errno == EAGAIN) return await_report();
    if (size != sizeof report) break;
    if (report.started_ns != 0 && !started_) {
      started_ = Clock::time_point(Duration(report.started_ns));
      handle(Lifecycle::Started{});
      if (hooks_.on_start) hooks_.on_start();
    }
    if (report.kind == wire::Report::Kind::ended) return take_end(report);
  }
  // Init's pidfd turns readable only after the kernel has ended every process in its namespace.
  report_ = services_.loop.when_readable(sandbox_.init.get(), [this] {
    for (auto& stream : streams_) stream.pipe.drain();
    handle(Lifecycle::Vanished{});
  });
}

void Job::take_end(const wire::Report& report) {
  for (auto& stream : streams_) stream.pipe.drain();
  wait_status_ = report.status;
  result_.usage.wall = Duration(report.wall_ns);
  result_.usage.user = Duration(report.user_ns);
  result_.usage.system = Duration(report.system_ns);
  result_.usage.peak_memory = Size{report.peak_memory};
  const bool overflowed = streams_[0].capture.overflowed() || streams_[1].capture.overflowed();
  for (const auto& [hit, name] : {std::pair{report.over_cpu, "cpu"},
                                  {report.out_of_memory, "memory"},
                                  {report.pids_hit, "pids"},
                                  {report.workspace_full, "workspace"},
                                  {report.files_full, "files"},
                                  {overflowed, "output"}}) {
    if (hit) result_.limits_hit.emplace_back(name);
  }
  Lifecycle::Ended ended{WIFSIGNALED(report.status), report.unprompted, report.out_of_memory, report.over_cpu,
                         report.over_wall};
  if (report.failure.step != wire::Step::none) ended.failure = explain_start(report.failure, *request_);
  handle(ended);
}

void Job::collect() {
  timer_.reset();
  if (lifecycle_.verdict() == Verdict::signaled) result_.signal = WTERMSIG(wait_status_);
  if (lifecycle_.verdict() == Verdict::exited) result_.exit_code = WEXITSTATUS(wait_status_);
  handle(Lifecycle::Collected{});
}

void Job::finish() {
  timer_.reset();
  report_.reset();
  stdin_.reset();
  services_.pool.withdraw(this);
  if (sandbox_.control) services_.pool.retire(std::move(sandbox_));

  result_.verdict = lifecycle_.verdict().value_or(Verdict::lost);
  result_.error = lifecycle_.error();
  if (result_.verdict == Verdict::wall_limit) result_.limits_hit.emplace_back("wall");
  if (result_.verdict == Verdict::refused) result_.enforced = result_.waived = {};
  const auto now = Clock::now();
  result_.usage.queue = admitted_.value_or(now) - submitted_;
  result_.usage.setup = started_.value_or(now) - admitted_.value_or(now);
  services_.on_finished(*this);
}

void Job::deliver() {
  result_.out = std::move(streams_[0].capture).finish();
  result_.err = std::move(streams_[1].capture).finish();
  hooks_.on_result(std::move(result_));
}

}  // namespace entomb
