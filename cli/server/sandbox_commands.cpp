// The commands that work on a server's open sandboxes. `exec` shares its code with `run` and `submit`.

#include "cli/commands.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/job_flags.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/server/client.hpp"
#include "cli/server/image_work.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/store/job_state.hpp"
#include "core/store/piece_sender.hpp"
#include "core/store/piece_writer.hpp"
#include "core/text/terminal_filter.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

void say_left_out(const std::vector<std::string>& names, std::string_view why) {
  constexpr size_t most_listed = 10;
  for (const std::string& name : std::span(names).first(std::min(names.size(), most_listed)))
    say(formatted("left out {}, which is {}", quote(name), why));
  if (names.size() > most_listed) say(formatted("left out {} more", names.size() - most_listed));
}

// The call ends at the first piece that `take` fails on. Leaving the program then cancels the get.
Result<> get_pieces(const Arguments& arguments, const std::function<Result<>(const FilePiece&)>& take) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  std::optional<Result<>> outcome;
  session.client->on_file = [&](const FilePiece& piece) {
    if (outcome) return;
    if (auto taken = take(piece); !taken) outcome = std::move(taken);
  };
  json::object params{{"job", arguments.operands[0]}};
  put_path(params, arguments.operands[1]);
  if (const auto user = arguments.last("--user")) params["user"] = *user;
  ENTOMB_LET(const std::string text, session.client->encode(std::move(params)));
  session.client->send("get", text, [&](const Result<json::value>& answer) {
    if (!outcome) outcome = answer ? Result<>(success()) : answer.error();
  });
  session.loop->run_until([&] { return outcome.has_value(); });
  return *outcome;
}

Result<> print_file(const Arguments& arguments) {
  const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
  TerminalFilter filter;
  auto printed = get_pieces(arguments, [&](const FilePiece& piece) -> Result<> {
    if (const auto is_file = expect_one_file(piece, arguments.operands[1]); !is_file)
      return is_file.error().with_fix("pass --to DIR");
    return write_all(STDOUT_FILENO, is_terminal ? filter.filter(piece.bytes) : piece.bytes, "stdout");
  });
  if (!printed && printed.error().system_error != EPIPE) return printed;
  return print(filter.finish());
}

Result<int> tell_of_opening(const Arguments& arguments, const json::value& sandbox) {
  const bool is_open = cell(sandbox, "state") == name_of(JobState::open);
  if (arguments.has("--json") || is_open)
    ENTOMB_TRY(print(arguments.has("--json") ? json_line(sandbox) : cell(sandbox, "id") + "\n"));
  if (is_open) return 0;
  ENTOMB_LET(const JobResult result, read_result(sandbox));
  for (const std::string& line : explain(result, {}, false)) say(line);
  return make_error(ErrorCode::sandbox_closed, "the sandbox {} is not open: it has ended as {}", result.id,
                    name_of(result.verdict));
}

}  // namespace

Result<int> open_command(const Arguments& arguments) {
  TypedRequest given;
  given.kind = RequestKind::sandbox;
  ENTOMB_TRY(read_job(arguments, given));
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(json::object request, given.for_server(-1));
  ENTOMB_LET(const json::value sandbox,
             session.client->call("open", {{"request", std::move(request)}, {"detach", true}}));
  return tell_of_opening(arguments, sandbox);
}

Result<int> put_command(const Arguments& arguments) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  const auto put = [&](const std::vector<FilePiece>& pieces) -> Result<> {
    json::array files;
    for (const FilePiece& piece : pieces) files.push_back(to_json(piece));
    json::object params{{"job", arguments.operands[0]}};
    params["files"] = std::move(files);
    if (const auto user = arguments.last("--user")) params["user"] = *user;
    ENTOMB_TRY(session.client->call("put", std::move(params)));
    return success();
  };
  PieceSender sender(put, arguments.all("--exclude"));
  for (const std::string& operand : std::span(arguments.operands).subspan(1)) {
    const auto [path, to] = split_from_and_to(operand);
    if (path == "-" && !to) return make_error(ErrorCode::usage, "standard input has no name").with_fix("write -:TO");
    ENTOMB_TRY(path == "-" ? sender.send_stream(STDIN_FILENO, *to) : sender.send_path(path, to));
  }
  ENTOMB_TRY(sender.finish());
  say_left_out(sender.left_out(), "a socket, a FIFO or a device");
  return 0;
}

Result<int> get_command(const Arguments& arguments) {
  const auto folder = arguments.last("--to");
  if (!folder) {
    ENTOMB_TRY(print_file(arguments));
    return 0;
  }
  PieceWriter writer({*folder, arguments.has("--overwrite")}, arguments.operands[1]);
  ENTOMB_TRY(get_pieces(arguments, [&](const FilePiece& piece) { return writer.write(piece); }));
  say_left_out(writer.left_out(), "a link or a special file");
  ENTOMB_TRY(print(formatted("wrote {} into {}\n", counted(writer.files_written(), "file"), quote(*folder))));
  return 0;
}

Result<int> snapshot_command(const Arguments& arguments) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const json::value image,
             session.client->call("snapshot", {{"job", arguments.operands[0]}, {"name", arguments.operands[1]}}));
  ENTOMB_TRY(tell_of_stored(arguments, image));
  return 0;
}

Result<int> fork_command(const Arguments& arguments) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const json::value sandbox,
             session.client->call("fork", {{"job", arguments.operands[0]}, {"detach", true}}));
  return tell_of_opening(arguments, sandbox);
}

Result<int> close_command(const Arguments& arguments) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  json::object params{{"job", arguments.operands[0]}};
  if (const auto name = arguments.last("--save")) params["save"] = *name;
  ENTOMB_LET(const json::value answer, session.client->call("close", params));
  ENTOMB_LET(JobResult result, read_result(answer));
  if (const auto folder = arguments.last("--adopt-to"); folder && !result.artifacts.empty()) {
    const auto adopted = session.client->adopt(result, {*folder, arguments.has("--overwrite")}, {{"job", result.id}});
    if (!adopted && !result.error) result.error = adopted.error();
  }
  ENTOMB_TRY(print(json_line(to_json(result))));
  for (const std::string& line : explain(result, {}, false)) say(line);
  return exit_status(result);
}

}  // namespace entomb::cli
