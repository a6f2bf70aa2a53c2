#include <sys/stat.h>

#include "cli/job/executor.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/server/stdin_sender.hpp"
#include "core/job/result_json.hpp"
#include "core/text/fields.hpp"

namespace entomb::cli {
namespace {

// Its jobs are tied to the connection, so they end with this process.
class ServerExecutor final : public Executor {
 public:
  // With a `sandbox`, its jobs are commands of that.
  ServerExecutor(Loop& loop, std::unique_ptr<Client> client, size_t window, std::string sandbox)
      : loop_(loop), client_(std::move(client)), window_(window), sandbox_(std::move(sandbox)) {}

  [[nodiscard]] Result<Prepared> prepare(const TypedRequest& given, bool stream, Fd standard_input) const override {
    // A key promises the same job for the same input, so that must be known beforehand.
    if (!standard_input || !given.request.key.empty()) return encode(given, stream, std::move(standard_input), false);
    // A file that fits into the request arrives as a file.
    struct stat status{};
    if (!given.request.terminal && ::fstat(standard_input.get(), &status) == 0 && S_ISREG(status.st_mode) &&
        std::cmp_less(status.st_size, max_message_bytes)) {
      const off_t offset = ::lseek(standard_input.get(), 0, SEEK_CUR);
      if (auto whole = encode(given, stream, Fd(::dup(standard_input.get())), false)) return whole;
      ::lseek(standard_input.get(), offset, SEEK_SET);
    }
    return encode(given, stream, std::move(standard_input), true);
  }

  void submit(Prepared prepared, JobHooks hooks) override {
    if (hooks.on_output)
      client_->on_output = [on_output = hooks.on_output](Stream stream, std::string_view bytes, uint64_t) {
        on_output(stream, bytes);
      };
    if (prepared.standard_input) stdin_.emplace(loop_, *client_, std::move(prepared.standard_input));
    const auto is_new = std::make_shared<bool>(true);
    const auto on_accepted = [this, is_new, principal = prepared.request.principal](const Field& job) {
      job["new"].read(*is_new);
      address_ = {{"as", principal}, {"job", job["id"].text()}};
      if (stdin_) stdin_->start(address_);
      if (size_) resize(*size_);
    };
    client_->send(
        sandbox_.empty() ? "run" : "exec", prepared.params,
        [this, is_new, request = std::move(prepared.request),
         on_result = hooks.on_result](const Result<json::value>& answer) {
          auto result = answer ? read_result(answer.value()) : answer.error();
          if (result) result.value().from_records = !*is_new;
          if (result && stdin_ && stdin_->error()) result.value().error = stdin_->error();
          if (result) return on_result(std::move(result.value()));
          JobResult failed = refusal(request, result.error());
          if (result.error().is(ErrorCode::connection_lost)) failed.verdict = Verdict::lost;
          on_result(std::move(failed));
        },
        on_accepted);
  }

  void cancel_all() override {
    if (std::exchange(cancelled_, true)) return;
    client_->set_paused(false);
    client_->send("cancel", R"({"tied":true})", [](const Result<json::value>&) {});
  }

  void regulate_output(Stream stream, bool paused, bool unwanted) override {
    paused_[static_cast<size_t>(stream)] = paused;
    client_->set_paused((paused_[0] || paused_[1]) && !cancelled_);
    if (unwanted) cancel_all();
  }

  void resize(TerminalSize size) override {
    size_ = size;
    if (address_.empty()) return;
    json::object params = address_;
    params["rows"] = size.rows;
    params["columns"] = size.columns;
    client_->send("resize", json_text(params), [](const Result<json::value>&) {});
  }

  Result<> adopt(JobResult& result, const Destination& to) override {
    return client_->adopt(result, to, {{"as", result.principal}, {"id", result.id}});
  }
  [[nodiscard]] size_t window() const override { return window_; }

 private:
  [[nodiscard]] Result<Prepared> encode(const TypedRequest& given, bool stream, Fd standard_input,
                                        bool interactive) const {
    const Request& request = given.request;
    ENTOMB_LET(json::object document, given.for_server(interactive ? -1 : standard_input.get()));
    json::object params{{"as", request.principal}, {"stream", stream}};
    if (!sandbox_.empty()) params["job"] = sandbox_;
    if (!given.retry.empty()) params["retry"] = json::array(given.retry.begin(), given.retry.end());
    Prepared prepared{{.key = request.key, .principal = request.principal, .labels = request.labels}};
    if (interactive || request.terminal || !request.key.empty()) params["announce"] = true;
    if (interactive) {
      params["interactive"] = true;
      document.erase("stdin");
      prepared.standard_input = std::move(standard_input);
    }
    params["request"] = std::move(document);
    ENTOMB_LET(prepared.params, client_->encode(std::move(params)));
    return prepared;
  }

  Loop& loop_;
  std::unique_ptr<Client> client_;
  size_t window_;
  std::string sandbox_;
  json::object address_;  // Of the single job, once it has been announced.
  std::optional<TerminalSize> size_;
  std::optional<StdinSender> stdin_;
  std::array<bool, 2> paused_{};
  bool cancelled_ = false;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_server_executor(Loop& loop, const Arguments& arguments, bool single) {
  ENTOMB_LET(auto client, Client::connect(loop, arguments));
  ENTOMB_LET(const SupervisorOptions options, supervisor_options(arguments));
  uint64_t window = options.concurrency;
  if (!single && !arguments.has("--jobs")) {
    ENTOMB_LET(const json::value stats, client->call("stats"));
    std::optional<Error> ignored;
    Field(stats, ignored)["concurrency"].read(window);
  }
  return std::unique_ptr<Executor>(
      std::make_unique<ServerExecutor>(loop, std::move(client), window, arguments.sandbox));
}

}  // namespace entomb::cli
