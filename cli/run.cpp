#include <csignal>

#include "cli/commands.hpp"
#include "cli/job_flags.hpp"
#include "cli/live_output.hpp"
#include "cli/option_flags.hpp"
#include "cli/verdict_text.hpp"
#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/job/result_json.hpp"
#include "core/store/adopt.hpp"
#include "core/text/text.hpp"
#include "ring/loop/signals.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb::cli {
namespace {

constexpr size_t most_unshown = size_t{1} << 20;
constexpr std::array streams{Stream::out, Stream::err};

Result<> read_job(const Arguments& arguments, Request& request) {
  ENTOMB_LET(json::object fields, job_fields(arguments));
  if (!arguments.operands.empty()) fields["argv"] = json::array(arguments.operands.begin(), arguments.operands.end());
  if (const auto file = arguments.last("--request")) {
    if (*file == "-" && arguments.last("--stdin") == "-")
      return Error{"usage", "--request and --stdin cannot both be -"};
    ENTOMB_LET(const std::string text,
               *file == "-" ? read_all(STDIN_FILENO, "-", max_json_bytes) : read_file(*file, max_json_bytes));
    ENTOMB_LET(const json::value document, parse_json(text));
    if (!document.is_object()) return read_request(document, request);
    merge_under(fields, document.get_object());
  } else if (arguments.operands.empty()) {
    return Error{"usage", "no command given. Try: entomb run -- echo hi"};
  }
  return read_request(fields, request);
}

class Run {
 public:
  Run(Loop& loop, const Arguments& arguments, Fd result_file)
      : loop_(loop),
        arguments_(arguments),
        result_file_(std::move(result_file)),
        console_(loop, [this] { regulate(); }) {}

  // `read` is how reading the request went.
  Result<int> run(const Request& request, const Result<>& read) {
    limits_ = request.limits;
    for (const Stream stream : streams) live_.emplace_back(console_, stream, limits_.output);
    ENTOMB_LET(const auto signals, Signals::watch(loop_, {SIGINT, SIGTERM, SIGHUP}, [this](int) { interrupt(); }));
    if (const auto started = read ? start(request) : read; !started) report(refusal(request, started.error()));
    loop_.run_until([this] { return abandoned_ || (status_ && console_.flushed()); });
    if (const int error = console_[Stream::out].error(); error != 0 && error != EPIPE) {
      return os_error("cannot write to stdout", error);
    }
    return abandoned_ ? exit_cancelled : status_.value_or(exit_cancelled);
  }

 private:
  Result<> start(const Request& request) {
    ENTOMB_LET(Submission submission, Submission::make(request, random_hex(32)));
    if (arguments_.last("--stdin") == "-") submission.standard_input.reset(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    ENTOMB_LET(const StoreOptions store, store_options(arguments_));
    ENTOMB_LET(supervisor_, Supervisor::create(loop_, {.build_ahead = false, .store = store}));
    id_ = submission.identity.id;
    JobHooks hooks{[this](JobResult result) { report(std::move(result)); }};
    if (!arguments_.has("--json")) {
      hooks.on_output = [this](Stream stream, std::string_view bytes) {
        live_[static_cast<size_t>(stream)].add(bytes);
        regulate();
      };
    }
    supervisor_->submit(std::move(submission), std::move(hooks));
    return success();
  }

  // A slow reader slows the job, and one that has left gives it SIGPIPE, as a pipe would.
  void regulate() {
    if (!supervisor_) return;
    for (const Stream stream : streams) {
      if (console_[stream].error() != 0) supervisor_->close_output(id_, stream);
      supervisor_->pause_output(id_, stream, console_[stream].backlog() > most_unshown);
    }
  }

  void interrupt() {
    abandoned_ = std::exchange(interrupted_, true) || status_;
    if (supervisor_) supervisor_->cancel(id_);
  }

  // The job is over, so no deadline waits while this blocks.
  std::string settle_artifacts(JobResult& result) {
    const std::string files = counted(result.artifacts.size(), "file");
    const auto folder = arguments_.last("--adopt-to");
    std::string note = formatted("{} in quarantine; to take them: entomb adopt {} --to DIR", files, result.id);
    if (!folder) return note;
    auto adopted = adopt(supervisor_->store(), result.id, {}, {*folder, arguments_.has("--overwrite")});
    if (!adopted && !result.error) result.error = adopted.error();
    if (!adopted) return note;
    result.artifacts = std::move(adopted.value().artifacts);
    return formatted("adopted {} into {}", files, quote(*folder));
  }

  void report(JobResult result) {
    const std::string note = result.artifacts.empty() ? "" : settle_artifacts(result);
    status_ = exit_status(result);
    auto lines = explain(result, limits_);
    if (arguments_.has("--json")) {
      console_[Stream::out].write(json_line(to_json(result)));
    } else {
      if (!note.empty()) lines.push_back(note);
      live_[0].finish(result.out, !lines.empty());
      live_[1].finish(result.err, !lines.empty());
    }
    for (const std::string& line : lines) console_.say(line);
    if (const auto path = arguments_.last("--result")) {
      const auto written = write_all(result_file_.get(), json_line(to_json(result)), *path);
      if (!written) console_.say(written.error().message);
      if (!written) status_ = exit_refused;
    }
    // Whoever interrupts wants an end, even if nobody reads the rest.
    if (interrupted_) patience_ = loop_.after(std::chrono::seconds(2), [this] { abandoned_ = true; });
  }

  Loop& loop_;
  const Arguments& arguments_;
  Fd result_file_;
  Console console_;
  std::vector<LiveOutput> live_;
  std::unique_ptr<Supervisor> supervisor_;
  Limits limits_;
  std::string id_;
  std::optional<int> status_;
  bool interrupted_ = false;
  bool abandoned_ = false;
  Pending patience_;
};

}  // namespace

Result<int> run_command(const Arguments& arguments) {
  Request request;
  const Result<> read = read_job(arguments, request);
  if (!read && read.error().code == "usage") return read.error();
  if (read && arguments.has("--adopt-to") && request.collect.empty() && !request.diff && request.verb.empty()) {
    return Error{"usage", "--adopt-to has nothing to adopt; add --collect GLOB or --diff"};
  }
  resolve_paths(request);
  // Opened first, so that no job runs only to have its result lost.
  Fd result_file;
  if (const auto path = arguments.last("--result")) {
    ENTOMB_LET(result_file, open_at(AT_FDCWD, *path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  }
  auto loop = Loop::create();
  if (loop) return Run(*loop.value(), arguments, std::move(result_file)).run(request, read);

  const std::string line = json_line(to_json(refusal(request, loop.error())));
  if (result_file) ENTOMB_TRY(write_all(result_file.get(), line, "--result"));
  if (arguments.has("--json")) ENTOMB_TRY(write_all(STDOUT_FILENO, line, "stdout"));
  return loop.error();
}

}  // namespace entomb::cli
