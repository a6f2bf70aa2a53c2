#include "cli/job/executor.hpp"

#include "cli/job/job_flags.hpp"
#include "cli/path_checks.hpp"
#include "cli/server/client.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/text/json_place.hpp"
#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"

namespace entomb::cli {
namespace {

// A verb's request is whole only once a server has filled it in.
Result<> read_and_check(TypedRequest& given) {
  ENTOMB_TRY(given.read());
  const Request& request = given.request;
  const bool has_verb = !request.verb.empty() || (request.partner && !request.partner->verb.empty());
  return has_verb ? success() : validate(request, given.kind);
}

// Adds the line to a problem that the file has by itself, without the flags.
Result<> placed(Result<> outcome, const json::object& document, std::string_view text, const std::string& file) {
  if (outcome) return outcome;
  TypedRequest alone;
  alone.fields = document;
  if (!document.contains("argv")) alone.fields["argv"] = json::array{"true"};
  const auto own = read_and_check(alone);
  const size_t line = !own && own.error() == outcome.error() ? json_line_of(text, own.error()) : 0;
  if (line > 0) outcome.error().message += formatted(" (line {} of {})", line, quote(file));
  return outcome;
}

// Flags override a request's file. So -it takes the streams over from it, and a judged run can be tried by hand.
void give_streams_to_flags(const Arguments& arguments, json::object& document) {
  if (!arguments.has("--terminal") || arguments.last("--stdin") != "-") return;
  for (const char* field : {"stdin", "stdout_artifact", "partner", "transcript", "ends_with_partner", "discard", "key"})
    document.erase(field);
}

}  // namespace

Result<> TypedRequest::read() {
  ENTOMB_TRY(read_request(fields, *this));
  resolve_paths(request);
  return refuse_project_links(request);
}

Result<json::object> TypedRequest::for_server(int standard_input) const {
  json::object document = to_json(*this);
  if (standard_input >= 0) {
    ENTOMB_LET(const std::string bytes, read_all(standard_input, "stdin", max_message_bytes));
    put_bytes(document["stdin"].emplace_object(), bytes);
  }
  return document;
}

Result<std::unique_ptr<Executor>> Executor::create(Loop& loop, const Arguments& arguments, bool single) {
  return uses_server(arguments) || !arguments.sandbox.empty() ? make_server_executor(loop, arguments, single)
                                                              : make_embedded_executor(loop, arguments, single);
}

std::string Executor::address(const Arguments& arguments) {
  std::string flags;
  for (const char* flag : {"--socket", "--state", "--as"}) {
    if (const auto value = arguments.last(flag)) flags += formatted(" {} {}", flag, quote(*value));
  }
  return flags;
}

Result<> read_job(const Arguments& arguments, TypedRequest& given) {
  ENTOMB_LET(given.fields, job_fields(arguments));
  if (!arguments.operands.empty())
    given.fields["argv"] = json::array(arguments.operands.begin(), arguments.operands.end());
  if (const auto file = arguments.last("--request")) {
    if (*file == "-" && arguments.last("--stdin") == "-")
      return make_error(ErrorCode::usage, "--request and --stdin cannot both be -");
    ENTOMB_LET(const std::string text,
               *file == "-" ? read_all(STDIN_FILENO, "-", max_json_bytes) : read_file(*file, max_json_bytes));
    ENTOMB_LET(json::value document, parse_json(text));
    if (!document.is_object()) return read_request(document, given.request);
    give_streams_to_flags(arguments, document.get_object());
    merge_under(given.fields, document.get_object());
    return placed(read_and_check(given), document.get_object(), text, *file);
  }
  if (arguments.operands.empty() && !arguments.has("--verb") && !arguments.has("--image") &&
      given.kind != RequestKind::sandbox) {
    return make_error(ErrorCode::usage, "no command given. Try: entomb {}{} -- echo hi", arguments.command,
                      given.kind == RequestKind::command ? " ID" : "");
  }
  return given.read();
}

}  // namespace entomb::cli
