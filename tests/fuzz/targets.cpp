// libFuzzer targets for what Entomb parses itself. $ENTOMB_FUZZ names one. Beyond not crashing, each checks a promise.

#include <map>

#include "core/base/files.hpp"
#include "core/job/request_json.hpp"
#include "core/job/result_json.hpp"
#include "core/net/http_head.hpp"
#include "core/net/remote_url.hpp"
#include "core/policy/policy.hpp"
#include "core/text/glob.hpp"
#include "core/text/json_place.hpp"
#include "core/text/screen_filter.hpp"
#include "core/text/text.hpp"
#include "ring/server/message.hpp"
#include "ring/server/protocol.hpp"
#include "sandbox/supervisor/reports/explain.hpp"
#include "sandbox/supervisor/reports/piece_reader.hpp"
#include "sandbox/supervisor/reports/report.hpp"

namespace entomb {
namespace {

template <class T>
bool passed(const Result<T>& outcome) {
  require(outcome || printable(outcome.error().message) == outcome.error().message, "a message is not safe to show");
  return static_cast<bool>(outcome);
}

void fuzz_request(std::string_view text) {
  Request request;
  auto outcome = parse_request(text, request);
  if (outcome) outcome = validate(request);
  if (!passed(outcome)) {
    require(passed(parse_result(json_text(to_json(refusal(request, outcome.error()))))), "a refusal cannot be read");
    if (parse_json(text)) json_line_of(text, outcome.error());
    return;
  }
  Request again;
  require(passed(parse_request(json_text(to_json(request)), again)), "the canonical form cannot be read");
  require(request_digest(again, "") == request_digest(request, ""), "the canonical form is another request");
}

void fuzz_message(std::string_view line) {
  const Message message = read_message(line);
  if (passed(message.params) || message.id.empty()) return;
  const std::string answer = error_line(message.id, message.params.error());
  require(answer.find('\n') == answer.size() - 1 && parse_json(answer), "an answer is not one line of JSON");
}

void fuzz_policy(std::string_view text) { passed(parse_policy(text)); }

void fuzz_units(std::string_view text) {
  if (const auto size = parse_size(text); passed(size))
    require(parse_size(to_string(size.value())).value() == size.value(), "a size does not read back");
  if (const auto time = parse_duration(text); passed(time))
    require(parse_duration(to_string(time.value())).value() == time.value(), "a duration does not read back");
  passed(parse_count(text));
  passed(parse_cores(text));
}

// A pattern, a line feed, and a path. A walk must never prune a folder that holds a match.
void fuzz_glob(std::string_view text) {
  const size_t end = text.find('\n');
  if (end == 0 || end == std::string_view::npos) return;
  const auto path = path_parts(text.substr(end + 1, 256));
  for (const Glob& glob : {Glob(text.substr(0, end)), Glob::at_any_depth(text.substr(0, end))}) {
    for (size_t depth = 1; depth < path.size(); ++depth) {
      const auto above = glob.match(std::span(path).first(depth));
      require(above == Glob::Match::deeper || above == glob.match(path), "a folder disagrees with what is in it");
    }
  }
}

void fuzz_target(std::string_view text) {
  if (const auto target = Target::parse(text, 80); passed(target)) {
    const std::string spelling = target.value().text();
    require(Target::parse(spelling).value() == target.value(), "a target has two spellings");
    require(AllowList(std::span(&spelling, 1)).allows(target.value()), "a rule fails its own target");
    if (target.value().address) scope_of(*target.value().address);
  }
  passed(Rule::parse(text));
  if (const auto url = RemoteUrl::parse(text); passed(url))
    require(RemoteUrl::parse(url.value().text()).value().text() == url.value().text(), "a URL has two spellings");
}

void fuzz_head(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, end_of_head(bytes));
  if (head.empty()) return;
  if (const auto response = read_server_response(head); passed(response))
    require(end_of_head(response.value().head) == response.value().head.size(), "one response became two");
  const auto request = read_proxy_request(head);
  if (!passed(request)) return;
  fuzz_target(request.value().authority);
  require(end_of_head(request.value().head) == request.value().head.size(), "one request became two");
}

void fuzz_report(std::string_view bytes) {
  std::string whole(bytes);
  whole.resize(sizeof(wire::Report));
  require(bytes.size() == whole.size() || !read_report(bytes), "a report of the wrong size was read");
  const auto report = read_report(whole);
  if (!report) return;
  const Request request{.argv = {"true"}, .inputs = {{Bytes{}, "f"}}};
  JobResult result = result_for(request);
  if (const auto ended = account_for(*report, {std::make_shared<const Request>(request)}, {}, result); ended.failure)
    result.error = ended.failure->error;
  if (result.error) passed(Result<>(*result.error));
  passed(Result<>(explain_build(report->failure, {.attachments = {{"mounts[0]", "/a", "/b"}}})));
  require(passed(parse_result(json_text(to_json(result)))), "a result cannot be read");
}

// What a get prints, in two parts.
void fuzz_pieces(std::string_view bytes) {
  PieceReader reader;
  const auto take = [](const FilePiece& piece) {
    require(is_within(job_path("./" + piece.path), workspace_path), "a piece leads out of its folder");
    std::optional<Error> error;
    const json::value written = parse_json(json_text(to_json(piece))).value();
    const FilePiece again = read_piece(Field(written, error));
    require(!error && again.path == piece.path && again.bytes == piece.bytes, "a piece does not read back");
  };
  if (passed(reader.add(bytes.substr(0, bytes.size() / 2), take)))
    passed(reader.add(bytes.substr(bytes.size() / 2), take));
}

// What has passed is known to be harmless, so it passes again unchanged, and it does not depend on where reads end.
void fuzz_screen(std::string_view bytes) {
  const std::string shown = ScreenFilter().filter(bytes);
  require(is_utf8(shown) && ScreenFilter().filter(shown) == shown, "something unknown has passed");
  ScreenFilter in_halves;
  const std::string first = in_halves.filter(bytes.substr(0, bytes.size() / 2));
  require(first + in_halves.filter(bytes.substr(bytes.size() / 2)) == shown, "the cut made a difference");
}

}  // namespace
}  // namespace entomb

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace entomb;
  static const auto target =
      std::map<std::string, void (*)(std::string_view)>{
          {"request", fuzz_request}, {"message", fuzz_message}, {"policy", fuzz_policy}, {"units", fuzz_units},
          {"glob", fuzz_glob},       {"target", fuzz_target},   {"head", fuzz_head},     {"report", fuzz_report},
          {"pieces", fuzz_pieces},   {"screen", fuzz_screen}}
          .at(std::getenv("ENTOMB_FUZZ"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
