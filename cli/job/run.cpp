#include <csignal>

#include "cli/commands.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/keyboard.hpp"
#include "cli/job/live_output.hpp"
#include "cli/job/pull_progress.hpp"
#include "cli/job/stdin_hint.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"
#include "ring/loop/signals.hpp"

namespace entomb::cli {
namespace {

constexpr size_t most_unshown = size_t{1} << 20;
constexpr std::array streams{Stream::out, Stream::err};

bool may_be_explained(const JobResult& result) {
  const bool has_failed = result.exit_code.value_or(0) != 0 || result.signal.value_or(SIGPIPE) != SIGPIPE;
  return has_failed && !result.denied;
}

class Run {
 public:
  Run(Loop& loop, const Arguments& arguments, Fd result_file)
      : loop_(loop),
        arguments_(arguments),
        result_file_(std::move(result_file)),
        console_(loop, [this] { regulate(); }) {}

  // `read` is how reading the request went.
  Result<int> run(const TypedRequest& given, const Result<>& read) {
    limits_ = given.request.limits;
    for (const Stream stream : streams) live_.emplace_back(console_, stream, limits_.output);
    if (given.request.terminal)
      live_[0].allow_drawing([this] { return keyboard_ && !result_ && !abandoned_ && keyboard_->may_ask(); });
    if (const auto started = read ? start(given) : read; !started) result_ = refusal(given.request, started.error());
    loop_.run_until([this] { return abandoned_ || result_; });
    if (keyboard_) take_last_answers();
    keyboard_.reset();
    if (!result_) return abandon();
    const int status = report(given.request, *result_);
    // Whoever interrupts wants an end, even if nobody reads the rest.
    const Pending patience = loop_.after(std::chrono::seconds(2), [this] { abandoned_ |= interrupted_; });
    loop_.run_until([this] { return abandoned_ || console_.flushed(); });
    if (const int error = console_[Stream::out].error(); error != 0 && error != EPIPE)
      return os_error("cannot write to stdout", error);
    return abandoned_ ? exit_cancelled : status;
  }

 private:
  Result<> start(const TypedRequest& given) {
    const bool stream = !arguments_.has("--json");
    ENTOMB_LET(executor_, Executor::create(loop_, arguments_, true));
    ENTOMB_LET(Fd standard_input, open_stdin(given.request));
    // This may read all of stdin, and until then Ctrl-C must work as usual.
    ENTOMB_LET(auto prepared, executor_->prepare(given, stream, std::move(standard_input)));
    ENTOMB_LET(signals_, Signals::watch_interrupts(loop_, [this](int) { interrupt(); }));
    if (given.request.terminal) {
      ENTOMB_LET(resizes_, Signals::watch(loop_, {SIGWINCH}, [this](int) { pass_size_on(); }));
    }
    if (keyboard_) ENTOMB_TRY(keyboard_->start());
    JobHooks hooks{[this](JobResult result) { result_ = std::move(result); }};
    if (stream) {
      hooks.on_output = [this](Stream from, std::string_view bytes) {
        live_[static_cast<size_t>(from)].add(bytes);
        regulate();
      };
    }
    if (::isatty(STDERR_FILENO) != 0)
      hooks.on_progress = pull_progress([this](const std::string& line) {
        console_.say(line);
        if (keyboard_) console_[Stream::err].write("\r");  // A raw terminal adds none.
      });
    executor_->submit(std::move(prepared), std::move(hooks));
    return success();
  }

  // The job never gets the user's own terminal.
  Result<Fd> open_stdin(const Request& request) {
    if (arguments_.last("--stdin") != "-") return Fd();
    if (!request.terminal || ::isatty(STDIN_FILENO) == 0) return Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    if (!request.key.empty()) return invalid_field("key", "promises the same stdin, so nobody can type to the job");
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return os_error("cannot make a pipe");
    keyboard_.emplace(loop_, Fd(ends[1]), [this] { interrupt(); });
    return Fd(ends[0]);
  }

  // The second time, it does not wait for the result.
  void interrupt() {
    abandoned_ = std::exchange(interrupted_, true) || result_;
    executor_->cancel_all();
  }

  // They would otherwise be typed into the user's shell. The terminal answers only once it has shown all before the
  // question, and one that does not know a question never does.
  void take_last_answers() {
    loop_.run_until([this] { return !keyboard_->awaits_answers() || abandoned_ || console_.flushed(); });
    bool is_late = false;
    const Pending patience = loop_.after(std::chrono::seconds(2), [&] { is_late = true; });
    loop_.run_until([&] { return is_late || !keyboard_->awaits_answers(); });
  }

  // It waits only for what puts a terminal back.
  int abandon() {
    live_[0].finish({}, false);
    bool is_late = false;
    const Pending patience = loop_.after(std::chrono::milliseconds(100), [&] { is_late = true; });
    loop_.run_until([&] { return is_late || console_.flushed(); });
    return exit_cancelled;
  }

  void pass_size_on() {
    if (const auto size = own_terminal_size()) executor_->resize(*size);
  }

  // A slow reader slows the job, and one that has left ends it, as a pipe would.
  void regulate() {
    if (!executor_ || result_) return;
    for (const Stream stream : streams) {
      executor_->regulate_output(stream, console_[stream].backlog() > most_unshown, console_[stream].error() != 0);
    }
  }

  // The job is over, so no deadline waits while this blocks.
  std::string settle_artifacts(JobResult& result) {
    const std::string files = counted(result.artifacts.size(), "file");
    if (const auto folder = arguments_.last("--adopt-to")) {
      const auto adopted = executor_->adopt(result, {*folder, arguments_.has("--overwrite")});
      if (adopted) return formatted("adopted {} into {}", files, quote(*folder));
      if (!result.error) result.error = adopted.error();
    }
    return formatted("{} in quarantine; to take them: entomb adopt {} --to DIR{}", files, result.id,
                     Executor::address(arguments_));
  }

  int report(const Request& request, JobResult& result) {
    const std::string note = result.artifacts.empty() ? "" : settle_artifacts(result);
    auto lines = explain(result, limits_, !uses_server(arguments_) && arguments_.sandbox.empty());
    if (auto hint = arguments_.has("--stdin") ? std::nullopt : hint_at_stdin(request, result)) lines.push_back(*hint);
    if (may_be_explained(result) && ::isatty(STDERR_FILENO) != 0) {
      lines.push_back(formatted("if it works outside, {} lists what the sandbox kept from it",
                                arguments_.sandbox.empty() ? "--explain" : "open --explain"));
    }
    if (arguments_.has("--json")) {
      console_[Stream::out].write(json_line(to_json(result)));
    } else {
      if (!note.empty()) lines.push_back(note);
      live_[0].finish(result.out, !lines.empty());
      live_[1].finish(result.err, !lines.empty());
      if (result.partner) LiveOutput(console_, Stream::err, {}).finish(result.partner->err, true);
    }
    for (const std::string& line : lines) console_.say(line);
    const auto written =
        result_file_ ? write_all(result_file_.get(), json_line(to_json(result)), "--result") : success();
    if (!written) console_.say(written.error().message);
    return written ? exit_status(result) : exit_refused;
  }

  Loop& loop_;
  const Arguments& arguments_;
  Fd result_file_;
  Console console_;
  std::vector<LiveOutput> live_;
  Limits limits_;
  std::optional<JobResult> result_;
  bool interrupted_ = false;
  bool abandoned_ = false;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Signals> signals_;
  std::unique_ptr<Signals> resizes_;
  std::optional<Keyboard> keyboard_;
};

Result<int> run_as(RequestKind kind, const Arguments& arguments) {
  TypedRequest given;
  given.kind = kind;
  const Result<> read = read_job(arguments, given);
  if (!read && read.error().is(ErrorCode::usage)) return read.error();
  Request& request = given.request;
  // A key promises the same request, whatever window it comes from.
  if (arguments.has("--terminal") && request.key.empty())
    request.terminal = own_terminal_size().value_or(TerminalSize());
  if (read && arguments.has("--adopt-to") && !request.has_artifacts() && request.verb.empty()) {
    return make_error(ErrorCode::usage, "--adopt-to has nothing to adopt; add --collect GLOB or --diff");
  }
  // Opened first, so that no job runs only to have its result lost.
  ENTOMB_LET(Fd result_file, open_output(arguments, "--result"));
  auto loop = Loop::create();
  if (loop) return Run(*loop.value(), arguments, std::move(result_file)).run(given, read);

  const std::string line = json_line(to_json(refusal(request, loop.error())));
  if (result_file) ENTOMB_TRY(write_all(result_file.get(), line, "--result"));
  if (arguments.has("--json")) ENTOMB_TRY(write_all(STDOUT_FILENO, line, "stdout"));
  return loop.error();
}

}  // namespace

Result<int> run_command(const Arguments& arguments) { return run_as(RequestKind::job, arguments); }

Result<int> exec_command(const Arguments& arguments) {
  return arguments.has("--detach") ? submit_command(arguments) : run_as(RequestKind::command, arguments);
}

}  // namespace entomb::cli
