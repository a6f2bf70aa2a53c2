// The commands that work on a server's jobs.

#include "cli/commands.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/live_output.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/fields.hpp"

namespace entomb::cli {
namespace {

Result<json::value> call_on_job(const Arguments& arguments, std::string_view method) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  return session.client->call(method, {{"job", arguments.operands[0]}});
}

}  // namespace

Result<int> submit_command(const Arguments& arguments) {
  const bool is_command = !arguments.sandbox.empty();
  TypedRequest given;
  given.kind = is_command ? RequestKind::command : RequestKind::job;
  ENTOMB_TRY(read_job(arguments, given));
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(json::object request, given.for_server(arguments.last("--stdin") == "-" ? STDIN_FILENO : -1));
  json::object params{{"request", std::move(request)}, {"detach", true}};
  if (is_command) params.insert({{"job", arguments.sandbox}, {"wait", false}});
  ENTOMB_LET(const json::value job, session.client->call(is_command ? "exec" : "submit", std::move(params)));
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(job) : cell(job, "id") + "\n"));
  return 0;
}

Result<int> wait_command(const Arguments& arguments) {
  ENTOMB_LET(const json::value answer, call_on_job(arguments, "wait"));
  ENTOMB_TRY(print(json_line(answer)));
  ENTOMB_LET(const JobResult result, read_result(answer));
  return exit_status(result);
}

Result<int> cancel_command(const Arguments& arguments) {
  ENTOMB_LET(const json::value result, call_on_job(arguments, "cancel"));
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(result) : cell(result, "verdict") + "\n"));
  return 0;
}

Result<int> logs_command(const Arguments& arguments) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  Client& client = *session.client;
  Loop::Callback regulate;
  Console console(*session.loop, [&] { regulate(); });
  std::array live{LiveOutput(console, Stream::out, {}), LiveOutput(console, Stream::err, {})};
  regulate = [&] {
    client.set_paused(console[Stream::out].backlog() + console[Stream::err].backlog() > size_t{1} << 20);
  };
  client.on_output = [&](Stream stream, std::string_view bytes, uint64_t dropped) {
    LiveOutput& output = live[static_cast<size_t>(stream)];
    output.note_gap(dropped);
    output.add(bytes);
    regulate();
  };
  std::optional<Result<json::value>> answer;
  ENTOMB_LET(const std::string params,
             client.encode({{"job", arguments.operands[0]}, {"follow", arguments.has("--follow")}}));
  client.send("logs", params, [&](Result<json::value> given) { answer.emplace(std::move(given)); });
  session.loop->run_until([&] { return answer || console[Stream::out].error() != 0; });
  const auto result = answer && *answer ? read_result(answer->value()) : Error();
  live[0].finish(result ? result.value().out : Output(), false);
  live[1].finish(result ? result.value().err : Output(), false);
  session.loop->run_until([&] { return console.flushed(); });
  if (answer && !*answer) return answer->error();
  return 0;
}

}  // namespace entomb::cli
