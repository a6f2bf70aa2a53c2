#include <gmock/gmock.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"

namespace entomb {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

Request parsed(const std::string& text) {
  Request request;
  EXPECT_TRUE(parse_request(text, request)) << text;
  return request;
}

std::string problem_with(const std::string& text) {
  Request request;
  auto outcome = parse_request(text, request);
  if (outcome) outcome = validate(request);
  return outcome ? "none" : outcome.error().message;
}

TEST(Request, ProblemsNameTheirField) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("evn": {})", "evn: unknown field; the nearest known is 'env'"},
      {R"("version": 2, "new": 1)", "version:"},
      {R"("env": {"A": 1})", "env.A: must be a string"},
      {R"("env": {"A=B": ""})", "env:"},
      {R"("env": {"A": "\u0000"})", "env.A: contains a NUL"},
      {R"("cwd": "a/../..")", "cwd:"},
      {R"("cwd": "../workspace")", "cwd:"},
      {R"("cwd": "../b")", "cwd:"},
      {R"("cwd": "/workspace2")", "cwd:"},
      {R"("stdin": "text")", "stdin: must be an object"},
      {R"("stdin": {"text": "", "path": "x"})", "stdin: needs exactly one"},
      {R"("stdin": {"base64": "a=bc"})", "stdin.base64:"},
      {R"("stdin": {"path": ""})", "stdin.path: is empty"},
      {R"("inputs": [{"text": ""}])", "inputs[0].to:"},
      {R"("inputs": [{"to": "/etc/x", "text": ""}])", "inputs[0].to:"},
      {R"("inputs": [{"to": "x", "text": ""}, {"path": "/a/x"}])", "inputs[1].to: another input"},
      {R"("inputs": [{"path": "x", "digest": "md5:1"}])", "inputs[0].digest:"},
      {R"("mounts": [{"to": "/x"}])", "mounts[0].from: is required"},
      {R"("mounts": [{"from": "/"}])", "mounts[0].to:"},
      {R"("mounts": [{"from": "/x", "to": "/opt/../proc/1"}])", "mounts[0].to:"},
      {R"("limits": {"wall": 0})", "limits.wall:"},
      {R"("limits": {"wall": -1})", "limits.wall:"},
      {R"("limits": {"wall": true})", "limits.wall:"},
      {R"("limits": {"pids": 1.5})", "limits.pids: '1.5'"},
      {R"("limits": {"pids": 4.0})", "none"},
      {R"("limits": {"memory": 1e30})", "limits.memory:"},
      {R"("limits": {"on_output_limit": "drop"})", "limits.on_output_limit:"},
      {R"("waive": ["network"])", "waive[0]:"},
  };
  for (const auto& [fields, problem] : cases) {
    EXPECT_THAT(problem_with(std::string(R"({"argv": ["x"], )") + fields + "}"), StartsWith(problem)) << fields;
  }
  EXPECT_THAT(problem_with("{}"), StartsWith("argv: is required"));
  EXPECT_THAT(problem_with(R"({"argv": "ls -l"})"), StartsWith("argv: must be a list"));
  EXPECT_THAT(problem_with(R"(["ls"])"), HasSubstr("JSON object"));
  EXPECT_THAT(problem_with("{\"argv\": [\"a\"],\n \"argv\": [\"b\"]}"),
              AllOf(HasSubstr("line 2"), HasSubstr("'argv' is given twice")));
  EXPECT_THAT(problem_with(R"({"argv": ["a"]} {})"), HasSubstr("JSON"));
  EXPECT_THAT(problem_with(std::string(100'000, '[')), HasSubstr("nested more than 32"));
  EXPECT_EQ(problem_with(R"({"argv": ["a", ""], "cwd": "a/../b", "env": null})"), "none");
}

TEST(Request, UsualMistakesAreNamed) {
  for (const auto& [text, cause] : {std::pair{"", "empty"},
                                    {"\xff\xfe{", "UTF-16"},
                                    {"```json\n{}", "fence"},
                                    {"// x\n{}", "comments"},
                                    {"{\"argv\": [\"a\"],\n}", "comma"},
                                    {"{}\r{}", "CR alone"},
                                    {"[", "one line"}}) {
    EXPECT_THAT(problem_with(text), HasSubstr(cause));
  }
}

TEST(Request, CanonicalFormReadsBack) {
  const Request request =
      parsed(R"({"argv": ["a"], "env": {"B": "2", "A": "1"}, "cwd": "d", "stdin": {"base64": "/w=="},
      "inputs": [{"to": "x", "text": "é", "executable": true}, {"path": "/p", "exclude": ["*.o"]}], "exclude": [".git"],
      "mounts": [{"from": "/m", "to": "/n"}], "waive": ["pids"], "key": "k", "principal": "p", "labels": {"l": "v"},
      "limits": {"wall": 1.5, "cpu": "2m", "memory": "1.5GB", "output": "64K", "cores": [1, 0], "on_output_limit": "kill"}})");
  EXPECT_EQ(request.limits.wall, std::chrono::milliseconds(1500));
  EXPECT_EQ(request.limits.memory, Size{1'500'000'000});
  EXPECT_THAT(request.limits.cores, ::testing::ElementsAre(0, 1));
  EXPECT_EQ(to_json(parsed(json_line(to_json(request)))), to_json(request));
  EXPECT_EQ(to_json(request).size(), 13U);
}

TEST(Request, DigestIgnoresSpellingAndHidesSecrets) {
  const auto digest = [](const std::string& text, const char* secret) { return request_digest(parsed(text), secret); };
  EXPECT_EQ(digest(R"({"argv": ["a"], "limits": {"wall": 600}})", "one"),
            digest(R"({"version": 1, "argv": ["a"]})", "two"));
  EXPECT_NE(digest(R"({"argv": ["a"]})", "one"), digest(R"({"argv": ["b"]})", "one"));
  EXPECT_NE(digest(R"({"env": {"A": "1"}})", "one"), digest(R"({"env": {"A": "2"}})", "one"));
  for (const char* text : {R"({"env": {"A": "1"}})", R"({"stdin": {"text": "1"}})"}) {
    EXPECT_EQ(digest(text, "one"), digest(text, "one"));
    EXPECT_NE(digest(text, "one"), digest(text, "two"));
  }
}

TEST(Request, InputLandsUnderItsBaseName) {
  for (const auto& [path, target] :
       {std::pair{"/a/b", "/workspace/b"}, {"/a/b/", "/workspace/b"}, {"/a/.", "/workspace"}, {"..", "/workspace"}}) {
    EXPECT_EQ(target_of(Input{HostPath{path}}), target);
  }
}

// Python's classes are generated from the table, and python/tests/test_schema.py checks that they are current.
TEST(Fields, TheManualHasEveryRowOfTheTable) {
  std::string manual;
  for (const char* page : {"jobs", "files", "network", "server", "warm"})
    manual += read_file(formatted(ENTOMB_SOURCE_DIR "/docs/{}.md", page)).value();
  for (const RequestField& field : request_fields()) {
    SCOPED_TRACE(field.path);
    const auto is_in_manual = [&](const std::string& word) { return manual.find(word) != std::string::npos; };
    EXPECT_TRUE(is_in_manual(formatted("`{}`", field.name())) || is_in_manual(formatted("\"{}\"", field.name())))
        << "not in docs";
  }
}

TEST(Request, LimitThatIsSetToItsDefaultInCppIsNotInherited) {
  using namespace std::chrono_literals;
  const Request sandbox{.limits = {.wall = 1s,
                                   .memory = gibibytes(3),
                                   .pids = 9,
                                   .stack = mebibytes(1),
                                   .on_output_limit = OnOutputLimit::kill,
                                   .grace = {}}};
  const auto in_sandbox = [&](const Limits& own) {
    return to_json(GivenRequest::from({.limits = own}).over(defaults_for_commands(sandbox)));
  };
  const Limits usual{.wall = 10min,
                     .memory = gibibytes(2),
                     .pids = 1024,
                     .stack = mebibytes(8),
                     .on_output_limit = OnOutputLimit::truncate,
                     .grace = 1s};
  EXPECT_EQ(in_sandbox(usual), to_json(Request()));
  EXPECT_EQ(in_sandbox({}), to_json(sandbox));
  Limits changed_in_place;
  changed_in_place.wall += 1min;
  EXPECT_EQ(in_sandbox(changed_in_place).at("limits").at("wall"), "11m");
  EXPECT_EQ(usual.stack_ceiling(), mebibytes(8));
  EXPECT_EQ(Limits().stack_ceiling(), std::nullopt);
}

}  // namespace
}  // namespace entomb
