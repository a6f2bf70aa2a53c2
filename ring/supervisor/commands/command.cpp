#include "ring/supervisor/commands/command.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/base/format.hpp"
#include "core/job/hints.hpp"
#include "sandbox/supervisor/reports/denial_advice.hpp"
#include "sandbox/supervisor/reports/report.hpp"

namespace entomb {

Command::Command(JobServices& services, Submission& submission, Plan plan, JobHooks hooks, CommandSpec spec)
    : services_(services),
      plan_(std::move(plan)),
      spec_(std::move(spec)),
      hooks_(std::move(hooks)),
      permit_(std::move(submission.permit)),
      result_(std::move(submission.identity)),
      lifecycle_(submission.request->limits.grace),
      streams_{{{OutputPipe(services.loop), Capture(submission.request->limits.kept_output())},
                {OutputPipe(services.loop), Capture(submission.request->limits.kept_output())}}},
      stdin_(services.loop),
      interactive_(submission.interactive) {
  spec_.request = std::move(submission.request);
  spec_.partner_ends = std::move(submission.partner_ends);
  spec_.seal_home = submission.seal_home;
  spec_.user = std::move(submission.user);
  spec_.program = std::move(submission.program);
  if (submission.origin)
    std::tie(checkout, result_.commit) = std::pair(submission.origin->checkout, submission.origin->commit);
  spec_.stdout_to_null = plan_.out == Plan::Stdout::null;
  spec_.stderr_to_null = plan_.err == Plan::Stderr::null;
  if (plan_.kind == RequestKind::sandbox) spec_.action = CommandSpec::Action::open;
  if (request().explain) result_.missed_speedups = plan_.missed;
  // A stdin file counts in the memory of all jobs.
  if (const auto total = services.launcher.memory_bound().total) limit_stdin_file(*total);
  Fd& own = submission.standard_input;
  if (plan_.has_terminal()) stdin_.type_the_end();
  if (struct stat status{};
      own && !plan_.has_terminal() && ::fstat(own.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    const off_t offset = ::lseek(own.get(), 0, SEEK_CUR);
    spec_.own_stdin = {std::make_shared<const Fd>(std::move(own)), offset};
  } else if (own || interactive_) {
    spec_.is_streamed = true;
    if (own) read_stdin_from(std::move(own));
  }
}

void Command::run_beside(Command& main) {
  spec_.most_memory = main.request().limits.memory;
  limit_stdin_file(spec_.most_memory);
  set_defaults(main.spec_.defaults, main.spec_.user);
  result_.image = main.result_.image;
}

void Command::start_from(WarmStart start) {
  spec_.warm_dump = std::move(start.dump);
  if (!spec_.warm_dump) result_.warnings.push_back(cold_start_warning(start.why_cold));
}

void Command::limit_stdin_file(Size memory) {
  spec_.most_stdin_bytes = std::min(spec_.most_stdin_bytes, Size{memory.bytes / 4});
}

void Command::handle(CommandLifecycle::Event event) {
  events_.handle(lifecycle_, std::move(event), [this](CommandLifecycle::Action action) { perform(action); });
}

void Command::perform(CommandLifecycle::Action action) {
  using Action = CommandLifecycle::Action;
  switch (action) {
    case Action::await_runner:
      sending_.reset();
      return owner_.on_waiting();
    case Action::send_spec:
      return send_spec();
    case Action::feed_stdin:
      return interactive_ || stdin_.has_source() ? stdin_.start(std::move(runner_.in)) : runner_.in.reset();
    case Action::arm_setup_timer:
      return arm_timer(Clock::now() + services_.phase_limit);
    case Action::arm_wall_timer:
      return arm_timer(started_.value_or(Clock::now()) + request().limits.wall);
    case Action::arm_grace_timer:
      return arm_timer(Clock::now() + request().limits.grace);
    case Action::arm_linger_timer:
      return arm_timer(Clock::now() + request().limits.linger);
    case Action::terminate:
      return owner_.init->send(wire::Instruction::Kind::terminate, runner_.number);
    case Action::kill:
      return owner_.init->send(wire::Instruction::Kind::kill, runner_.number);
    case Action::finish:
      return finish();
  }
}

void Command::arm_timer(Clock::time_point time) {
  timer_ = services_.loop.at(time, [this] { handle(CommandLifecycle::TimerExpired{}); });
}

bool Command::admit() {
  if (admitted_) return true;
  admitted_ = Clock::now();
  const Result<> allowed = hooks_.on_admission ? hooks_.on_admission(permit_) : success();
  if (!allowed) fail(Verdict::refused, allowed.error());
  return allowed.has_value();
}

FileAccess Command::file_access(std::stop_token stop) const {
  return {permit_.access, &services_.store, request().principal, std::move(stop), checkout};
}

void Command::assign(Runner runner) {
  runner_ = std::move(runner);
  handle(CommandLifecycle::RunnerAssigned{});
}

void Command::send_spec() {
  // The socket comes back to the loop to be closed. Closed any sooner, the runner's complaint could overtake the cause.
  using Outcome = std::pair<Result<CommandSpec::Sent>, Fd>;
  sending_ = services_.workers.start_if(
      !spec_.is_small(),
      [spec = spec_, access = file_access(), socket = std::move(runner_.socket)](std::stop_token stop) mutable {
        access.stop = std::move(stop);
        auto sent = spec.send(access, socket.get());
        return Outcome(std::move(sent), std::move(socket));
      },
      [this](Outcome outcome) { take_sent(std::move(outcome.first)); }, request().principal);
  if (plan_.out == Plan::Stdout::artifact) {
    spooler_ = std::make_unique<StdoutSpooler>(services_.loop, services_.workers, services_.store, request(),
                                               [this] { handle(CommandLifecycle::OutputOverflowed{}); });
    spooler_->start(std::move(runner_.out));
  }
  for (const Stream stream : {Stream::out, Stream::err}) {
    pipe(stream).open(
        std::move(stream == Stream::out ? runner_.out : runner_.err),
        [this, stream](std::string_view bytes) { take_output(stream, bytes); }, [this] { note_end_of_stream(); });
  }
}

void Command::take_sent(Result<CommandSpec::Sent> sent) {
  if (sent) {
    std::ranges::move(sent.value().warnings, std::back_inserter(result_.warnings));
    if (sent.value().standard_input) read_stdin_from(std::move(sent.value().standard_input));
  } else {
    const bool is_refusal = sent.error().is(ErrorCode::denied) || sent.error().is_about("stdin");
    fail(is_refusal ? Verdict::refused : Verdict::start_failed, sent.error());
  }
  handle(CommandLifecycle::SpecSent{});
}

void Command::read_stdin_from(Fd source) {
  stdin_.take_from(std::move(source), [this](int error) {
    fail(Verdict::start_failed, os_error("cannot read it", error, ErrorCode::input_failed).with_field("stdin"));
  });
}

Result<> Command::write_stdin(std::string bytes, bool is_end, StdinFeed::Written written) {
  if (!interactive_) return make_error(ErrorCode::invalid_request, "the job was not started as interactive");
  return stdin_.push(std::move(bytes), is_end, std::move(written));
}

void Command::announce_start() {
  if (const auto tell = std::exchange(hooks_.on_start, {})) tell();
}

void Command::take_output(Stream stream, std::string_view bytes) {
  announce_start();
  Capture& capture = streams_[static_cast<size_t>(stream)].capture;
  capture.add(bytes);
  if (hooks_.on_output) hooks_.on_output(stream, bytes);
  if (capture.overflowed() && request().limits.on_output_limit == OnOutputLimit::kill)
    handle(CommandLifecycle::OutputOverflowed{});
}

// The result may destroy the pipe, so it comes in a later turn.
void Command::note_end_of_stream() {
  if (is_lingering_ && !has_open_output())
    timer_ = services_.loop.after({}, [this] { handle(CommandLifecycle::OutputClosed{}); });
}

void Command::take_report(const wire::Report& report) {
  if (report.started_ns != 0 && !started_) {
    started_ = Clock::time_point(Duration(report.started_ns));
    handle(CommandLifecycle::Started{});
    announce_start();
  }
  if (report.kind == wire::Report::Kind::clue && clues_.size() < wire::Clue::most)
    clues_.push_back({report.clue, report.failed_path});
  if (report.kind == wire::Report::Kind::measured) use_ = report.use;
  if (report.kind == wire::Report::Kind::ended) take_end(report);
}

void Command::take_terminal(Fd master) {
  terminal_ = std::move(master);
  runner_.in.reset(::fcntl(terminal_.get(), F_DUPFD_CLOEXEC, 0));
  Fd out(::fcntl(terminal_.get(), F_DUPFD_CLOEXEC, 0));
  if (!runner_.in || !out) return fail(Verdict::start_failed, os_error("cannot reach it").with_field("terminal"));
  pipe(Stream::out).switch_to_terminal(std::move(out));
  if (new_size_) (void)resize(*new_size_);
}

Result<> Command::resize(TerminalSize size) {
  if (!plan_.has_terminal()) return make_error(ErrorCode::invalid_request, "the job has no terminal");
  new_size_ = size;
  const winsize window{.ws_row = static_cast<uint16_t>(size.rows), .ws_col = static_cast<uint16_t>(size.columns)};
  if (terminal_ && ::ioctl(terminal_.get(), TIOCSWINSZ, &window) < 0) return os_error("cannot resize its terminal");
  return success();
}

// A terminal hangs up only when all of its master side is closed.
void Command::close_output(Stream stream) {
  pipe(stream).close();
  if (stream != Stream::out || !terminal_) return;
  stdin_.stop();
  runner_.in.reset();
  terminal_.reset();
}

bool Command::has_open_output() const { return streams_[0].pipe.is_open() || streams_[1].pipe.is_open(); }

void Command::drain_output() {
  // Closing the pipes would end a background process with SIGPIPE when it next prints, so init goes on reading them.
  const std::array pipes{pipe(Stream::out).drain(), pipe(Stream::err).drain()};
  std::vector<int> still_open;
  for (const Fd& fd : pipes) {
    if (fd && has_background_) still_open.push_back(fd.get());
  }
  if (!still_open.empty()) owner_.init->send(wire::Instruction::Kind::drain, runner_.number, still_open);
  if (streams_[0].capture.overflowed() || streams_[1].capture.overflowed()) result_.limits_hit.emplace_back("output");
}

void Command::take_end(const wire::Report& report) {
  if (spooler_) spooler_->drain();
  has_background_ = report.lingers;
  wait_status_ = report.status;
  CommandLifecycle::Ended ended = account_for(report, spec_, services_.launcher.memory_bound(), result_);
  is_lingering_ = has_background_ && request().limits.linger.get() > Duration() && has_open_output();
  ended.awaits_output = is_lingering_;
  if (!is_lingering_) drain_output();
  if (spooler_ && spooler_->overflowed()) result_.limits_hit.emplace_back("artifacts");
  if (phase() == CommandLifecycle::Phase::waiting && !ended.may_retry && ended.failure) return handle(*ended.failure);
  handle(ended);
}

void Command::note_vanished() {
  has_background_ = false;
  for (CapturedStream& stream : streams_) stream.pipe.drain();
  handle(CommandLifecycle::Vanished{});
}

void Command::finish() {
  if (is_lingering_) drain_output();
  timer_.reset();
  sending_.reset();
  stdin_.stop();
  runner_ = {};
  terminal_.reset();
  spec_.partner_ends.reset();
  for (CapturedStream& stream : streams_) stream.pipe.close();
  if (spooler_) spooler_->drain();

  result_.verdict = lifecycle_.verdict().value();
  if (lifecycle_.error()) result_.error = lifecycle_.error();
  if (result_.verdict == Verdict::signaled) result_.signal = WTERMSIG(wait_status_);
  if (result_.verdict == Verdict::exited) result_.exit_code = WEXITSTATUS(wait_status_);
  if (result_.verdict == Verdict::refused) result_.enforced = result_.waived = {};
  const auto now = Clock::now();
  result_.usage.queue = admitted_.value_or(now) - submitted_;
  result_.usage.setup = started_.value_or(now) - admitted_.value_or(now);
  ended_at_ = now;
  if (started_) {
    const Duration ran = result_.usage.wall != Duration() ? result_.usage.wall : now - *started_;
    result_.started_ns = wall_time_of(*started_);
    result_.ended_ns = result_.started_ns + ran.count();
    ended_at_ = *started_ + ran;
  }
  if (hooks_.on_death) hooks_.on_death(ended_at_);
  std::exchange(owner_, {}).on_finished();
}

void Command::deliver() {
  require(phase() == CommandLifecycle::Phase::done, "a result before the end");
  stdin_.refuse_the_rest();
  if (plan_.out != Plan::Stdout::transcribed_partner) result_.out = std::move(streams_[0].capture).finish();
  result_.err = std::move(streams_[1].capture).finish();
  if (result_.verdict == Verdict::wall_limit && !result_.hit("idle")) result_.limits_hit.emplace_back("wall");
  hint_at_full_workspace(request(), result_);
  if (result_.verdict == Verdict::disk_limit && !result_.hit("disk")) result_.limits_hit.emplace_back("disk");
  if (spec_.user && spec_.action == CommandSpec::Action::execute) hint_at_lack_of_ids(spec_.user->lack_of_ids, result_);
  if (spec_.defaults) hint_at_working_folder(request(), *spec_.defaults, result_);
  if (!request().explain) return hooks_.on_result(std::move(result_));

  // The host is looked at only now, so the command cannot learn what is there, not even by timing.
  auto explain = [clues = std::move(clues_), request = spec_.request, result = std::move(result_),
                  access = permit_.access]() mutable {
    result.denied = rank_denials(clues, *request, result, access);
    if (!request->image.empty() || !result.image.empty()) std::ranges::for_each(*result.denied, adapt_to_image);
    return std::move(result);
  };
  services_.workers.run(std::move(explain), std::move(hooks_.on_result), request().principal);
}

}  // namespace entomb
