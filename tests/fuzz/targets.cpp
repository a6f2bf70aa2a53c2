// libFuzzer targets for what Entomb parses itself. $ENTOMB_FUZZ names one. Beyond not crashing, each checks a promise.

#include <cstring>
#include <map>

#include "core/base/accounts.hpp"
#include "core/base/files.hpp"
#include "core/dockerfile/build_plan.hpp"
#include "core/dockerfile/exclusions.hpp"
#include "core/job/image_ref.hpp"
#include "core/job/request_json.hpp"
#include "core/job/result_json.hpp"
#include "core/net/dns.hpp"
#include "core/net/http_head.hpp"
#include "core/net/packet.hpp"
#include "core/net/remote_url.hpp"
#include "core/net/upstream_proxy.hpp"
#include "core/policy/policy.hpp"
#include "core/text/glob.hpp"
#include "core/text/json_place.hpp"
#include "core/text/screen_filter.hpp"
#include "core/text/text.hpp"
#include "core/text/words.hpp"
#include "ring/server/message.hpp"
#include "ring/server/protocol.hpp"
#include "sandbox/git/git_jobs.hpp"
#include "sandbox/helper/answer.hpp"
#include "sandbox/image/pull_jobs.hpp"
#include "sandbox/image/store_job.hpp"
#include "sandbox/supervisor/reports/denials.hpp"
#include "sandbox/supervisor/reports/explain.hpp"
#include "sandbox/supervisor/reports/piece_reader.hpp"
#include "sandbox/supervisor/reports/report.hpp"
#include "sandbox/warm/template_job.hpp"
#include "tests/fuzz/init_targets.hpp"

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
  passed(parse_cpus(text));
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
    require(target.value().host == "public" || AllowList(std::span(&spelling, 1)).allows(target.value()),
            "a rule fails its own target");
    if (target.value().address) scope_of(*target.value().address);
  }
  passed(Rule::parse(text));
  passed(UpstreamProxy::parse(text));
  if (const auto url = RemoteUrl::parse(text); passed(url))
    require(RemoteUrl::parse(url.value().text()).value().text() == url.value().text(), "a URL has two spellings");
}

void fuzz_dns(std::string_view message) {
  const auto query = DnsQuery::read(message);
  if (!query) return;
  std::string answer = query->answer(DnsQuery::Status::found, Address::parse("198.19.0.1"));
  answer[2] = 0;  // So it reads as a query again.
  require(DnsQuery::read(answer).value().name() == query->name(), "an answer is to another question");
}

void fuzz_packet(std::string_view bytes) {
  const auto packet = Packet::read(bytes);
  if (!packet) return;
  const Packet answer = Packet::read(packet->is_tcp ? packet->refusal() : packet->reply("reply")).value();
  require(answer.from == packet->to && answer.to == packet->from, "an answer goes elsewhere");
  require(!packet->is_tcp || Packet::read(packet->resent()).value().to == packet->to, "a packet has changed its way");
  fuzz_dns(packet->content);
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

// A kind, a number of two bytes and a text, as one of init's clues. The job has printed the same.
void fuzz_clues(std::string_view bytes) {
  if (bytes.size() < 3) return;
  wire::Report sent{.kind = wire::Report::Kind::clue};
  std::memcpy(&sent.clue.kind, bytes.data(), 1);
  std::memcpy(&sent.clue.number, &bytes[1], 2);
  bytes.substr(3).copy(sent.failed_path.data(), sent.failed_path.size());
  const auto report = read_report({reinterpret_cast<const char*>(&sent), sizeof sent});
  if (!report) return;
  const JobResult result{.err = {std::string(bytes), bytes.size()}};
  const HostAccess nothing(
      [](HostAccess::Use, const std::string&, const std::string&) -> Result<> { return Error{"denied"}; });
  for (const Denial& denial : rank_denials({{report->clue, report->failed_path}}, {.argv = {"true"}}, result, nothing))
    require(printable(denial.what) == denial.what && printable(denial.fix) == denial.fix,
            "a denial is not safe to show");
}

// A reference; an image's accounts; and what a helper printed after it had read a hostile repository, image or module.
void fuzz_image(std::string_view text) {
  if (const ImageRef image = ImageRef::parse(text); passed(image.check())) {
    require(ImageRef::parse(image.text()).text() == image.text(), "a reference has two spellings");
    require(!image.is_under("docker://example.org/team") || image.kind == ImageRef::Kind::registry, "a path passed");
    passed(check_stored_name("name", image.usual_name()));
  }
  const Output printed{std::string(text), text.size()};
  for (const Output& output : {printed, Output{printed.kept, text.size() + 1, text.size() / 2}}) {
    const HelperAnswer answer(output);
    const std::string messages = join(answer.warnings(), " ") + answer.error().value_or(Error()).message;
    require(printable(messages) == messages, "a helper's message is not safe to show");
  }
  passed(read_config_answer({.verdict = Verdict::exited, .exit_code = 0, .out = {"config " + to_base64(text)}}, {}));
  if (const auto account = Account::find("app", text, text)) account->for_each_other_group(text, [](gid_t) {});
  for (const int code : {0, 1}) {
    const JobResult helper{.verdict = Verdict::exited, .exit_code = code, .out = printed, .err = printed};
    passed(read_answer(helper));
    TreeStore::Addition addition;
    passed(read_unpack_answer(helper, {}, {}, {.counts = {1}, .keys = {"a", "b"}}, addition));
    passed(read_store_answer(helper, {}, {}, 0));
    passed(read_template_outcome(helper));
  }
}

void fuzz_dockerfile(std::string_view text) {
  if (const auto patterns = dockerfile::Exclusions::read(text); passed(patterns))
    (void)dockerfile::Exclusions(patterns.value()).judge("app/src/main.py");
  const auto file = dockerfile::parse(text);
  dockerfile::PlanInputs inputs{.arguments = {{"A", "a b"}}, .secrets = {"s"}};
  while (passed(file)) {
    const auto planned = plan_build(file.value(), inputs);
    if (!passed(planned)) return;
    if (const auto* wanted = std::get_if<dockerfile::WantedImage>(&planned.value())) {
      require(inputs.configs.emplace(wanted->name, "{}").second, "an image is wanted twice");
      continue;
    }
    for (size_t number = 0; const dockerfile::Step& step : std::get<dockerfile::BuildPlan>(planned.value()).steps) {
      for (const size_t input : step.inputs()) require(input < number, "a step reads a tree that is not made yet");
      require(printable(step.text) == step.text, "a step is not safe to show");
      ++number;
    }
    return;
  }
}

void fuzz_words(std::string_view text) {
  const auto words = split_words(text);
  std::string escaped;
  for (const std::string& word : words.value_or(std::vector<std::string>())) {
    escaped += " '";
    for (const char byte : word) escaped += byte == '\'' ? std::string("'\\''") : std::string(1, byte);
    escaped += "'";
  }
  require(!words || split_words(escaped) == words, "quoted words do not read back");
}

}  // namespace
}  // namespace entomb

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace entomb;
  static const auto target =
      std::map<std::string, void (*)(std::string_view)>{{"request", fuzz_request}, {"message", fuzz_message},
                                                        {"policy", fuzz_policy},   {"units", fuzz_units},
                                                        {"glob", fuzz_glob},       {"target", fuzz_target},
                                                        {"head", fuzz_head},       {"report", fuzz_report},
                                                        {"pieces", fuzz_pieces},   {"screen", fuzz_screen},
                                                        {"clues", fuzz_clues},     {"image", fuzz_image},
                                                        {"words", fuzz_words},     {"lookup", fuzz_lookup},
                                                        {"program", fuzz_program}, {"dockerfile", fuzz_dockerfile},
                                                        {"dns", fuzz_dns},         {"packet", fuzz_packet}}
          .at(std::getenv("ENTOMB_FUZZ"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
