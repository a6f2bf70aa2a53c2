#include <csignal>

#include "cli/commands.hpp"
#include "cli/job/console.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/job_flags.hpp"
#include "cli/job/tally.hpp"
#include "cli/job/verdict_text.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"
#include "ring/loop/line_reader.hpp"
#include "ring/loop/signals.hpp"

namespace entomb::cli {
namespace {

// Past these, no more lines are read, and no more jobs are started.
constexpr size_t most_queued = 10'000;
constexpr size_t most_request_bytes = size_t{256} << 20;
constexpr size_t most_backlog = size_t{1} << 20;

// JSON longer than this is read and written off the loop.
constexpr size_t heavy_bytes = size_t{64} << 10;

using Parsed = Result<Executor::Prepared, JobResult>;

// `defaults` has the flags.
Parsed parse_line(std::string_view text, const TypedRequest& defaults, const Executor& executor) {
  TypedRequest given;
  given.retry = defaults.retry;
  const auto parse = [&]() -> Result<Executor::Prepared> {
    if (trim(without_bom(text)).starts_with('['))
      return make_error(
          ErrorCode::invalid_request, "{}",
          R"(a batch has one object a line, such as {"argv": ["echo", "hi"]}; jq -c '.[]' splits a list)");
    ENTOMB_LET(json::value document, parse_json(text));
    if (!document.is_object()) ENTOMB_TRY(read_request(document, given.request));
    given.fields = std::move(document.get_object());
    merge_under(given.fields, defaults.fields);
    ENTOMB_TRY(given.read());
    return executor.prepare(given, false, {});
  };
  auto prepared = parse();
  if (!prepared) return refusal(given.request, prepared.error());
  return std::move(prepared.value());
}

Result<std::vector<std::string>> verdicts_to_retry(const Arguments& arguments) {
  std::set<std::string> verdicts;
  for (const std::string& word : split(join(arguments.all("--retry"), ","), ',')) verdicts.emplace(trim(word));
  if (arguments.has("--retry") && (verdicts.empty() || !std::ranges::all_of(verdicts, can_be_retried)))
    return make_error(ErrorCode::usage, "--retry takes lost, cancelled, refused and start_failed, with commas between");
  return std::vector(verdicts.begin(), verdicts.end());
}

class Batch {
 public:
  Batch(Loop& loop, TypedRequest defaults)
      : loop_(loop), defaults_(std::move(defaults)), console_(loop, [this] { regulate(); }) {}

  Result<int> run(int input, const Arguments& arguments) {
    ENTOMB_LET(executor_, Executor::create(loop_, arguments, false));
    ENTOMB_LET(workers_, Workers::create(loop_, 2));
    ENTOMB_LET(const auto signals, Signals::watch_interrupts(loop_, [this](int) {
                 abandoned_ = std::exchange(interrupted_, true);
                 stop();
               }));
    lines_.emplace(loop_, input, max_json_bytes,
                   LineReader::Handlers{[this](std::string line) { take_line(std::move(line)); },
                                        [this] { refuse_long_line(); }, [this](int error) { end_input(error); }});
    if (console_.is_terminal(Stream::err) && ::isatty(input) == 0) show_progress();
    loop_.run_until([this] { return abandoned_ || (!reading_ && unfinished_ == 0); });
    hide_progress();
    progress_.reset();
    console_.say(tally_.summary());
    loop_.run_until([this] { return abandoned_ || console_.flushed(); });

    if (const int error = console_[Stream::out].error()) return os_error("cannot write results", error);
    if (read_error_ != 0) return os_error("cannot read requests", read_error_);
    return interrupted_ ? exit_cancelled : tally_.all_succeeded() ? 0 : 1;
  }

 private:
  void take_line(std::string text) {
    const uint64_t line = ++line_count_;
    if (trim(without_bom(text)).empty()) return;
    const size_t size = text.size();
    ++unfinished_;
    request_bytes_ += size;
    parsing_ = size > heavy_bytes;
    workers_->run_if(
        parsing_, [this, text = std::move(text)] { return parse_line(text, defaults_, *executor_); },
        [this, line, size](Parsed parsed) {
          parsing_ = false;
          if (parsed) waiting_.push_back({std::move(parsed.value()), line, size, Clock::now()});
          if (!parsed) report(std::move(parsed.error()), line, size);
          regulate();
        });
    regulate();
  }

  void refuse_long_line() {
    ++unfinished_;
    report(refusal({}, make_error(ErrorCode::invalid_request, "the line is longer than {}; give large inputs by path",
                                  to_string(Size{max_json_bytes}))),
           ++line_count_, 0);
  }

  void end_input(int error) {
    reading_ = false;
    read_error_ = error;
  }

  void submit_next() {
    Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    ++submitted_;
    const auto on_result = [this, line = next.line, size = next.size,
                            waited = Clock::now() - next.since](JobResult result) {
      --submitted_;
      if (result.key.empty()) result.usage.queue += waited;  // A recorded result stays as it is.
      report(std::move(result), line, size);
    };
    if (!stopping_) return executor_->submit(std::move(next.prepared), {on_result});
    // Never submitted, so its key is still free for the next run.
    JobResult cancelled = result_for(next.prepared.request);
    cancelled.request_digest = next.prepared.submission.identity.request_digest;
    cancelled.verdict = Verdict::cancelled;
    on_result(std::move(cancelled));
  }

  void report(JobResult result, uint64_t line, size_t request_size) {
    request_bytes_ -= request_size;
    tally_.add(result, line);
    const size_t size = result.out.kept.size() + result.err.kept.size();
    unwritten_bytes_ += size;
    workers_->run_if(
        size > heavy_bytes,
        [result = std::move(result), line] {
          json::object object = to_json(result);
          object["line"] = line;
          return json_line(std::move(object));
        },
        [this, size](std::string text) {
          unwritten_bytes_ -= size;
          --unfinished_;
          if (console_.is_terminal(Stream::out)) hide_progress();
          console_[Stream::out].write(std::move(text));
          regulate();
        });
    regulate();
  }

  // A slow reader holds back the queue. Jobs that run keep their deadlines.
  void regulate() {
    if (!lines_ || std::exchange(regulating_, true)) return;
    if (console_[Stream::out].error() != 0 && !stopping_) stop();
    const auto behind = [this] {
      return console_[Stream::out].backlog() > most_backlog || unwritten_bytes_ > 16 * most_backlog;
    };
    while (!waiting_.empty() && (stopping_ || (!behind() && submitted_ < executor_->window()))) submit_next();
    lines_->set_paused(behind() || stopping_ || parsing_ || waiting_.size() >= most_queued ||
                       request_bytes_ >= most_request_bytes);
    regulating_ = false;
  }

  void stop() {
    stopping_ = true;
    reading_ = false;
    executor_->cancel_all();
    regulate();
  }

  void show_progress() {
    if (console_[Stream::err].backlog() == 0) {
      console_[Stream::err].write(formatted("\r{}\x1b[K", tally_.progress(unfinished_)));
      progress_shown_ = true;
    }
    progress_ = loop_.after(std::chrono::milliseconds(200), [this] { show_progress(); });
  }

  void hide_progress() {
    if (std::exchange(progress_shown_, false)) console_[Stream::err].write("\r\x1b[K");
  }

  struct Waiting {
    Executor::Prepared prepared;
    uint64_t line;
    size_t size;
    Clock::time_point since;
  };

  Loop& loop_;
  const TypedRequest defaults_;
  Console console_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Workers> workers_;
  std::deque<Waiting> waiting_;
  std::optional<LineReader> lines_;
  Tally tally_;
  Pending progress_;
  uint64_t line_count_ = 0;
  size_t unfinished_ = 0;
  size_t submitted_ = 0;
  size_t request_bytes_ = 0;
  size_t unwritten_bytes_ = 0;
  int read_error_ = 0;
  bool reading_ = true;
  bool parsing_ = false;
  bool regulating_ = false;
  bool stopping_ = false;
  bool interrupted_ = false;
  bool abandoned_ = false;
  bool progress_shown_ = false;
};

}  // namespace

Result<int> batch_command(const Arguments& arguments) {
  if (arguments.last("--stdin") == "-")
    return make_error(ErrorCode::usage, "the jobs of a batch cannot share --stdin -; name a file");
  if (arguments.has("--key"))
    return make_error(ErrorCode::usage, "the jobs of a batch cannot share --key; give each line its own");
  TypedRequest defaults;
  ENTOMB_LET(defaults.fields, job_fields(arguments));
  ENTOMB_LET(defaults.retry, verdicts_to_retry(arguments));
  if (Request checked; const json::value* limits = defaults.fields.if_contains("limits")) {
    ENTOMB_TRY(read_request(json::object{{"limits", *limits}}, checked));
  }
  Fd file;
  if (arguments.operands[0] != "-") {
    ENTOMB_LET(file, open_at(AT_FDCWD, arguments.operands[0], O_RDONLY));
  }
  ENTOMB_LET(const auto loop, Loop::create());
  return Batch(*loop, std::move(defaults)).run(file ? file.get() : STDIN_FILENO, arguments);
}

}  // namespace entomb::cli
