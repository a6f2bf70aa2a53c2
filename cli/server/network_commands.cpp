// The commands that work on an open sandbox's network.

#include "cli/commands.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "core/text/units.hpp"
#include "ring/loop/signals.hpp"

namespace entomb::cli {
namespace {

Result<json::object> read_ports(std::string_view text) {
  const size_t colon = text.find(':');
  const auto port = parse_count(text.substr(colon + 1));
  const auto local_port = parse_count(colon == std::string_view::npos ? "0" : text.substr(0, colon));
  if (!port || !local_port)
    return make_error(ErrorCode::usage, "{} must be PORT or LOCAL:PORT, as in 8080:80", quote(text));
  return json::object{{"port", port.value()}, {"local_port", local_port.value()}};
}

}  // namespace

Result<int> network_command(const Arguments& arguments) {
  json::array allow;
  for (const std::string& list : arguments.all("--allow")) {
    for (const std::string& rule : split(list, ',')) allow.emplace_back(trim(rule));
  }
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_TRY(session.client->call("network", {{"job", arguments.operands[0]}, {"allow", std::move(allow)}}));
  return 0;
}

Result<int> forward_command(const Arguments& arguments) {
  ENTOMB_LET(json::object params, read_ports(arguments.operands[1]));
  params["job"] = arguments.operands[0];
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const std::string text, session.client->encode(std::move(params)));
  std::optional<Result<>> outcome;
  ENTOMB_LET(const auto signals, Signals::watch_interrupts(*session.loop, [&](int) { outcome = success(); }));
  session.client->on_listening = [&](const std::string& address) {
    if (auto printed = print(address + "\n"); !printed) outcome = std::move(printed);
  };
  session.client->send("forward", text, [&](const Result<json::value>& answer) {
    if (answer) say("the sandbox has ended");
    outcome = answer ? Result<>(success()) : answer.error();
  });
  session.loop->run_until([&] { return outcome.has_value(); });
  ENTOMB_TRY(outcome.value());
  return 0;
}

}  // namespace entomb::cli
