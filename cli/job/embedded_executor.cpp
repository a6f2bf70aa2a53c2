#include "cli/job/executor.hpp"
#include "cli/option_flags.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/job/result_json.hpp"
#include "ring/server/job_book.hpp"

namespace entomb::cli {
namespace {

void join_pieces(const PieceSource& source, const std::shared_ptr<std::string>& text,
                 const std::function<void(Result<std::string>)>& done) {
  source([source, text, done](const Result<Piece>& piece) {
    if (!piece) return done(piece.error());
    *text += piece.value().text;
    piece.value().last ? done(std::move(*text)) : join_pieces(source, text, done);
  });
}

// Only jobs with a key are recorded. The records are opened for the first of them, so that runs which only collect
// files can share a state folder.
class EmbeddedExecutor final : public Executor {
 public:
  EmbeddedExecutor(Loop& loop, SupervisorOptions options) : loop_(loop), options_(std::move(options)) {}

  Result<> start(bool has_state) {
    if (has_state) {
      ENTOMB_LET(StateLock lock, StateLock::open(options_.store.state));
      lock_.emplace(std::move(lock));
    }
    ENTOMB_LET(supervisor_, Supervisor::create(loop_, options_, lock_ ? lock_->for_launcher() : Fd()));
    return success();
  }

  [[nodiscard]] Result<Prepared> prepare(const TypedRequest& given, bool, Fd standard_input) const override {
    const Request& request = given.request;
    ENTOMB_TRY(given.check_scope(RequestKind::job));
    if (!request.verb.empty())
      return make_error(ErrorCode::invalid_request, "verb: needs a server, whose policy defines it");
    if (!request.key.empty() && !lock_)
      return make_error(ErrorCode::invalid_request, "key: needs a server (--socket) or an explicit --state");
    Prepared prepared{{.key = request.key, .principal = request.principal, .labels = request.labels}};
    // A key promises the same job for the same input, so that must be known beforehand.
    Request whole = request;
    if (standard_input && !request.key.empty()) {
      ENTOMB_LET(std::string bytes, read_all(std::exchange(standard_input, {}).get(), "stdin", max_json_bytes));
      whole.standard_input = Bytes{std::move(bytes)};
    }
    ENTOMB_LET(prepared.submission, Submission::make(std::move(whole), secret_));
    prepared.submission.standard_input = std::move(standard_input);
    prepared.submission.retry = given.retry;
    return prepared;
  }

  void submit(Prepared prepared, JobHooks hooks) override {
    Submission& submission = prepared.submission;
    last_id_ = submission.identity.id;
    if (prepared.request.key.empty()) return supervisor_->submit(std::move(submission), std::move(hooks));
    const auto on_text = [request = std::move(prepared.request), id = last_id_,
                          on_result = hooks.on_result](const Result<std::string>& text) {
      auto result = text ? parse_result(text.value()) : text.error();
      if (result) result.value().from_records = result.value().id != id;
      on_result(result ? std::move(result.value()) : refusal(request, result.error()));
    };
    const auto on_end = [this, on_text](const Result<JobRecord>& job) {
      if (!job) return on_text(job.error());
      if (job.value().result) return on_text(job.value().result->whole_json(job.value().files));
      join_pieces(book_->result_of(job.value()), std::make_shared<std::string>(), on_text);
    };
    if (const auto opened = open_book(); !opened) return on_end(opened.error());
    submission.identity.request_digest = request_digest(*submission.request, book_->digest_secret());
    book_->submit(std::move(submission), caller_, {},
                  [this, on_end, on_output = hooks.on_output](const Result<JobRecord>& job) {
                    if (!job) return on_end(job);
                    if (cancelled_) book_->cancel(job.value().id, caller_);
                    book_->watch(job.value(), {alive_, on_end, on_output});
                  });
  }

  void cancel_all() override {
    cancelled_ = true;
    if (book_) book_->cancel_all(caller_);
    supervisor_->cancel_all();
  }

  void regulate_output(Stream stream, bool paused, bool unwanted) override {
    if (unwanted) supervisor_->close_output(last_id_, stream);
    supervisor_->pause_output(last_id_, stream, paused);
  }

  void resize(TerminalSize size) override { (void)supervisor_->resize(last_id_, size); }

  Result<> adopt(JobResult& result, const Destination& to) override {
    ENTOMB_LET(Manifest manifest, entomb::adopt(supervisor_->store(), result.id, {}, to));
    result.artifacts = std::move(manifest.artifacts);
    if (!book_) return success();
    const auto recorded = record_settlement(options_.store.state, result.principal, result.id, ArtifactState::adopted);
    if (!recorded) result.warnings.push_back(recorded.error().message);
    return success();
  }

  [[nodiscard]] size_t window() const override { return options_.concurrency; }

 private:
  Result<> open_book() {
    if (book_ || !lock_) return success();
    ENTOMB_LET(book_, JobBook::open(loop_, *supervisor_, *lock_, options_.store, [](const AuditEvent&) {}));
    return success();
  }

  Loop& loop_;
  const SupervisorOptions options_;
  const std::string secret_ = random_hex(32);
  const Caller caller_{::geteuid(), ::getpid(), ""};
  const std::shared_ptr<const int> alive_ = std::make_shared<const int>();
  std::optional<StateLock> lock_;
  std::unique_ptr<Supervisor> supervisor_;
  std::unique_ptr<JobBook> book_;
  std::string last_id_;
  bool cancelled_ = false;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_embedded_executor(Loop& loop, const Arguments& arguments, bool single) {
  ENTOMB_LET(SupervisorOptions options, supervisor_options(arguments));
  options.build_ahead = !single;
  constexpr const char* may_need_ids[] = {"--image", "--user", "--cache", "--partner", "--request"};
  options.single_id =
      single && std::ranges::none_of(may_need_ids, [&](const char* flag) { return arguments.has(flag); });
  auto executor = std::make_unique<EmbeddedExecutor>(loop, std::move(options));
  ENTOMB_TRY(executor->start(arguments.has("--state")));
  return std::unique_ptr<Executor>(std::move(executor));
}

}  // namespace entomb::cli
