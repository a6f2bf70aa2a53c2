#include "cli/server/client.hpp"

#include <sys/socket.h>

#include "cli/environment.hpp"
#include "core/base/format.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"

namespace entomb::cli {

bool uses_server(const Arguments& arguments) {
  return arguments.has("--socket") || (!arguments.has("--state") && variable("ENTOMB_SOCKET"));
}

Result<Session> Session::open(const Arguments& arguments) {
  Session session;
  ENTOMB_LET(session.loop, Loop::create());
  ENTOMB_LET(session.client, Client::connect(*session.loop, arguments));
  return session;
}

Result<std::unique_ptr<Client>> Client::connect(Loop& loop, const Arguments& arguments) {
  const std::string path = arguments.last("--socket").value_or(variable("ENTOMB_SOCKET").value_or(""));
  if (path.empty())
    return make_error(ErrorCode::usage, "{} needs a server; pass --socket PATH, or set ENTOMB_SOCKET",
                      arguments.command);
  if (arguments.has("--state"))
    return make_error(ErrorCode::usage, "give --socket or --state, not both: a server has its own state");
  for (const char* flag : {"--total-memory", "--no-reuse", "--upstream-proxy"}) {
    if (arguments.has(flag)) return make_error(ErrorCode::usage, "{} is the server's to set; pass it to serve", flag);
  }
  ENTOMB_LET(Fd socket, connect_to(path));
  return std::make_unique<Client>(loop, std::move(socket), arguments.last("--as").value_or(""));
}

Client::Client(Loop& loop, Fd socket, std::string as)
    : loop_(loop),
      socket_(std::move(socket)),
      as_(std::move(as)),
      writer_(loop, socket_.get()),
      lines_(loop, socket_.get(), SIZE_MAX,
             {[this](const std::string& line) { receive(line); }, [] {},
              [this](int) { fail_all(make_error(ErrorCode::connection_lost, "the server closed the connection")); }}) {}

bool Client::is_operator() const {
  ucred server{};
  socklen_t size = sizeof server;
  return as_.empty() && ::getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &server, &size) == 0 &&
         server.uid == ::geteuid();
}

Result<std::string> Client::encode(json::object params) const {
  if (!as_.empty() && !params.contains("as")) params["as"] = as_;
  std::string text = json_text(std::move(params));
  if (!is_utf8(text))
    return make_error(ErrorCode::invalid_request, "a server takes only UTF-8 arguments, names and paths");
  if (text.size() + 100 > max_message_bytes) {
    return make_error(ErrorCode::too_large, "a server takes requests of up to {}; give large inputs by path",
                      to_string(Size{max_message_bytes}));
  }
  return text;
}

void Client::send(std::string_view method, std::string_view params, Answer answer, Accepted on_accepted) {
  if (broken_) return answer(*broken_);
  calls_[++call_count_] = {std::move(answer), std::move(on_accepted)};
  writer_.write(
      formatted("{{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"{}\",\"params\":{}}}\n", call_count_, method, params));
}

Result<json::value> Client::call(std::string_view method, json::object params) {
  ENTOMB_LET(const std::string text, encode(std::move(params)));
  Result<json::value> outcome = Error();
  bool answered = false;
  send(method, text, [&](Result<json::value> answer) {
    outcome = std::move(answer);
    answered = true;
  });
  set_paused(false);
  loop_.run_until([&] { return answered; });
  return outcome;
}

void Client::fail_all(const Error& error) {
  if (!broken_) broken_ = error;
  for (const auto& [id, call] : std::exchange(calls_, {})) call.answer(*broken_);
}

void Client::take_notification(const std::string& method, const Field& params) const {
  if (method == "accepted") {
    uint64_t id = 0;
    params["call"].read(id);
    if (const auto call = calls_.find(id); call != calls_.end() && call->second.on_accepted)
      call->second.on_accepted(params);
  }
  if (method == "listening" && on_listening) on_listening(params["address"].text());
  if (method == "step" && on_step) on_step(params);
  if (method == "file" && on_file) on_file(read_piece(params));
  if (method != "output" || !on_output) return;
  uint64_t dropped = 0;
  params["dropped"].read(dropped);
  on_output(params["stream"].text() == "stdout" ? Stream::out : Stream::err, params.bytes(), dropped);
}

void Client::receive(const std::string& line) {
  auto message = parse_json(line);
  if (!message) return fail_all(make_error(ErrorCode::connection_lost, "the server's answer was cut short"));
  std::optional<Error> ignored;
  const Field root(message.value(), ignored);
  if (root["method"]) return take_notification(root["method"].text(), root["params"]);
  uint64_t id = 0;
  root["id"].read(id);
  const Error error{root["error"]["data"]["code"].text(), root["error"]["message"].text()};
  const auto call = calls_.extract(id);
  if (!call) return fail_all(error);
  if (!root["result"]) return call.mapped().answer(error);
  call.mapped().answer(std::move(message.value().at("result")));
}

Result<> Client::adopt(JobResult& result, const Destination& to, const json::object& address) {
  const auto read = [&](const Artifact& artifact, const ByteSink& sink) -> Result<> {
    // Even an empty file is asked for, so that the server can refuse it.
    for (uint64_t offset = 0, size = 1; size > 0 && (offset == 0 || offset < artifact.size); offset += size) {
      json::object params = address;
      params.insert({{"artifact", artifact.id}, {"offset", offset}});
      ENTOMB_LET(const json::value piece, call("read", std::move(params)));
      std::optional<Error> ignored;
      const std::string bytes = Field(piece, ignored).bytes();
      ENTOMB_TRY(sink(bytes));
      size = bytes.size();
    }
    return success();
  };
  ENTOMB_TRY(write_artifacts(result.artifacts, read, to));
  ENTOMB_TRY(call("adopt", address));
  for (Artifact& artifact : result.artifacts) artifact.state = ArtifactState::adopted;
  return success();
}

}  // namespace entomb::cli
