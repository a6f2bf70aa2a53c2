#include "cli/job/executor.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "core/job/result_json.hpp"
#include "core/text/fields.hpp"

namespace entomb::cli {
namespace {

// Its jobs are tied to the connection, so they end with this process.
class ServerExecutor final : public Executor {
 public:
  ServerExecutor(std::unique_ptr<Client> client, size_t window) : client_(std::move(client)), window_(window) {}

  [[nodiscard]] Result<Prepared> prepare(const TypedRequest& given, bool stream, Fd standard_input) const override {
    const Request& request = given.request;
    ENTOMB_LET(json::object document, given.for_server(standard_input.get()));
    Prepared prepared{{.key = request.key, .principal = request.principal, .labels = request.labels}};
    ENTOMB_LET(prepared.params,
               client_->encode({{"as", request.principal}, {"request", std::move(document)}, {"stream", stream}}));
    return prepared;
  }

  void submit(Prepared prepared, JobHooks hooks) override {
    if (hooks.on_output)
      client_->on_output = [on_output = hooks.on_output](Stream stream, std::string_view bytes, uint64_t) {
        on_output(stream, bytes);
      };
    client_->send(
        "run", prepared.params,
        [request = std::move(prepared.request), on_result = hooks.on_result](const Result<json::value>& answer) {
          auto result = answer ? read_result(answer.value()) : answer.error();
          if (result) return on_result(std::move(result.value()));
          JobResult failed = refusal(request, result.error());
          if (result.error().is(ErrorCode::connection_lost)) failed.verdict = Verdict::lost;
          on_result(std::move(failed));
        });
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

  Result<> adopt(JobResult& result, const Destination& to) override { return client_->adopt(result, to); }
  [[nodiscard]] size_t window() const override { return window_; }

 private:
  std::unique_ptr<Client> client_;
  size_t window_;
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
  return std::unique_ptr<Executor>(std::make_unique<ServerExecutor>(std::move(client), window));
}

}  // namespace entomb::cli
