// Holds what was released. The files in v1/ were written by commit e92651c, or for it, and must never change.

#include "core/base/digest.hpp"
#include "core/job/request_json.hpp"
#include "core/text/text.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {
namespace {

const std::string v1_folder = ENTOMB_SOURCE_DIR "/tests/release/v1/";

std::string v1_file(const std::string& name) { return read_file(v1_folder + name).value(); }

// A later release may add fields to an object, and nothing else.
void expect_all_of(const json::value& old, const json::value& now, const std::string& place) {
  if (old.is_object() && now.is_object()) {
    for (const auto& [name, member] : old.get_object()) {
      ASSERT_TRUE(now.get_object().contains(name)) << place << " lacks " << name;
      expect_all_of(member, now.at(name), place + "/" + std::string(name));
    }
  } else if (old.is_array() && now.is_array()) {
    ASSERT_EQ(now.get_array().size(), old.get_array().size()) << place;
    for (size_t i = 0; i < old.get_array().size(); ++i) expect_all_of(old.at(i), now.at(i), place);
  } else {
    EXPECT_EQ(json_text(now), json_text(old)) << place;
  }
}

void expect_lines_hold(const std::string& old, const std::string& now) {
  const Words old_lines = split(old, '\n');
  const Words lines = split(now, '\n');
  ASSERT_THAT(lines, SizeIs(old_lines.size())) << now;
  for (size_t i = 0; i < lines.size(); ++i) {
    expect_all_of(parse_json(old_lines[i]).value(), parse_json(lines[i]).value(), "line " + std::to_string(i + 1));
  }
}

}  // namespace

// A server on a copy of the released state folder, whose files and results were to be kept for ten years.
struct ReleasedState : ServerTest {
  void SetUp() override {
    ServerTest::SetUp();
    std::filesystem::copy(v1_folder + "state", path("state"), std::filesystem::copy_options::recursive);
  }
  void serve_it() { serve({"--retention", "3650d"}); }

  const Words results = split(v1_file("results.jsonl"), '\n');
  const std::string keyed_job = Document(results.at(0))["/id"];
};
INSTANTIATE_TEST_SUITE_P(As, ReleasedState, ::testing::Values(root_user), user_name);

TEST_P(ReleasedState, OpensWhole) {
  for (int opening = 0; opening < 2; ++opening) {
    serve_it();
    expect_lines_hold(v1_file("jobs.json"), client({"ps", "--json"}).out);
    expect_lines_hold(v1_file("audit.jsonl"), client({"audit", "--json"}).out);
    for (const std::string& result : results) expect_lines_hold(result, client({"show", Document(result)["/id"]}).out);
    expect_lines_hold(v1_file("manifests.jsonl"), entomb({"artifacts", "--json", "--state", "state"}).out);
    stop();
  }
}

TEST_P(ReleasedState, GivesItsFilesThroughAServer) {
  serve_it();
  EXPECT_EQ(client({"adopt", keyed_job, "--to", "got"}).status, 0);
  EXPECT_EQ(outside(R"(cd got; cat out/a _home/h; test -x out/$'\xff' && cat out/$'\xff')").out,
            "one\nhome\n#!/bin/sh\n");
  const Document adopted = wait(keyed_job);
  EXPECT_EQ(adopted["/artifacts/2/state"] + " " + adopted["/labels/state"], "adopted quarantined");
  EXPECT_EQ(client(run_words("cat a", {"--from-job", keyed_job + ":out/a"})).out, "one\n");
}

TEST_P(ReleasedState, GivesItsFilesWithoutAServer) {
  EXPECT_EQ(entomb({"adopt", keyed_job, "--state", "state", "--to", "got"}).status, 0);
  EXPECT_EQ(read("got/out/a"), "one\n");
  EXPECT_EQ(entomb({"discard", keyed_job, "--state", "state"}).status, 0);
  serve_it();
  EXPECT_EQ(wait(keyed_job)["/artifacts/0/state"], "discarded");
}

// Version 1 kept even a small file in the folder.
TEST_P(ReleasedState, SharesAnOldFileWithANewJobUntilBothAreDiscarded) {
  const std::string id = job("echo one >a", {"--state", "state", "--collect", "a"})["/id"];
  const std::string old_file = path("state/quarantine/sha256/" + digest_of("one\n").substr(7));
  ASSERT_TRUE(std::filesystem::exists(old_file));
  EXPECT_EQ(entomb({"discard", keyed_job, "--state", "state"}).status, 0);
  EXPECT_EQ(job("cat a", {"--state", "state", "--from-job", id + ":a"}).out(), "one\n");
  EXPECT_EQ(entomb({"discard", id, "--state", "state"}).status, 0);
  EXPECT_FALSE(std::filesystem::exists(old_file));
}

TEST_P(ReleasedState, KeyedRequestWithEnvAndStdinFindsItsOldJob) {
  const Words request{"run", "--json", "--request", v1_folder + "keyed_request.json"};
  Words embedded = request;
  embedded.insert(embedded.end(), {"--state", "state"});
  EXPECT_EQ(Document(entomb(embedded).out)["/id"], keyed_job);
  serve_it();
  EXPECT_EQ(Document(client(request).out)["/id"], keyed_job);
  EXPECT_EQ(wait(submit("true", {"--key", "new"})).ending(), "exited 0");
}

SERVER_SUITE(Released, root_user);

TEST_P(Released, SameRequestGivesTheSameResult) {
  json::value old = parse_json(split(v1_file("results.jsonl"), '\n').at(0)).value();
  const Finished run = entomb({"run", "--json", "--state", "state", "--request", v1_folder + "keyed_request.json"});
  EXPECT_EQ(run.status, 3);
  const json::value now = parse_json(run.out).value();
  for (const char* differs : {"state", "id", "request_digest"}) old.as_object().erase(differs);
  for (json::value& artifact : old.at("artifacts").as_array()) artifact.as_object().erase("id");
  for (auto& figure : old.at("usage").as_object()) figure.value() = now.at("usage").at(figure.key()).as_int64();
  expect_all_of(old, now, "the result");
}

TEST_P(Released, EveryFlagIsStillTaken) {
  std::map<std::string, Words> command_lines;
  for (const std::string& line : split(v1_file("flags.txt"), '\n')) {
    const Words words = split(line, ' ');
    Words& command_line = command_lines.try_emplace(words[0], Words{words[0]}).first->second;
    command_line.insert(command_line.end(), words.begin() + 1, words.end());
  }
  ASSERT_THAT(command_lines, SizeIs(16));
  // The first word that is no known flag is reported, and nothing is run.
  for (auto& [command, words] : command_lines) {
    words.emplace_back("--last-of-all");
    EXPECT_THAT(entomb(words).err, StartsWith("entomb: unknown flag '--last-of-all'")) << command;
  }
}

TEST_P(Released, EveryMethodAnswersAsItDid) {
  serve();
  const Line line(path("sock"));
  const auto ask = [&](const std::string& method, const std::string& params) {
    line.call(1, method, params);
    return line.next();
  };
  const std::string request =
      R"("request": {"argv": ["sh", "-c", "echo hi | tee f"], "collect": ["f"], "key": "k"}, "as": "p")";
  const Document accepted = ask("run", "{" + request + R"(, "announce": true, "stream": true, "detach": false})");
  const std::string id = accepted["/params/id"];
  EXPECT_EQ(accepted["/method"] + accepted["/params/new"] + accepted["/params/state"], "acceptedtruequeued");
  expect_lines_hold(R"({"jsonrpc": "2.0", "method": "output",)"
                    R"( "params": {"call": 1, "stream": "stdout", "dropped": 0, "text": "hi\n"}})",
                    line.next_text());
  EXPECT_EQ(line.next()["/result/stdout/text"], "hi\n");

  const std::string job = R"({"as": "p", "id": ")" + id + '"';
  const std::string result = R"({"version": 1, "verdict": "exited", "key": "k", "principal": "p"})";
  const std::string summary = R"({"state": "done", "principal": "p", "key": "k", "verdict": "exited", "verb": null, )"
                              R"("command": "sh -c echo hi | tee f")";
  const std::array<std::string, 3> calls[] = {
      {"submit", "{" + request + R"(, "detach": true})", summary + R"(, "new": false})"},
      {"observe", R"({"as": "p", "key": "k"})", R"({"state": "done", "exit_code": 0})"},
      {"wait", job + "}", result},
      {"logs", job + R"(, "follow": true})", result},
      {"logs", job + "}", R"({"state": "done", "stdout": {"text": "hi\n"}})"},
      {"cancel", job + "}", result},
      {"cancel", R"({"tied": true})", "{}"},
      {"list", R"({"as": "p", "limit": 1})", "[" + summary + "}]"},
      {"read", job + R"(, "artifact": "f", "offset": 1})", R"({"base64": "aQo=", "size": 3, "end": true})"},
      {"adopt", job + "}", "{}"},
      {"discard", job + "}", "{}"},
      {"audit",
       R"({"principal": "p", "job": ")" + id + R"(", "since_ns": 1, "until_ns": 9000000000000000000, "after": 5})",
       R"([{"event": "adopted", "sequence": 6, "uid": 0}, {"event": "discarded", "sequence": 7}])"}};
  for (const auto& [method, params, answer] : calls) {
    SCOPED_TRACE(method);
    expect_lines_hold(R"({"jsonrpc": "2.0", "id": 1, "result": )" + answer + "}", ask(method, params)[""]);
  }
  const Document stats = ask("stats", "{}");
  const json::value old_stats = parse_json(v1_file("stats.json")).value();
  for (const auto& [name, value] : old_stats.as_object()) EXPECT_NE(stats["/result/" + std::string(name)], "(absent)");
  expect_lines_hold(R"({"error": {"code": -32000, "data": {"code": "not_found"}}})", ask("wait", R"({"id": "x"})")[""]);
}

TEST(ReleasedRequest, EveryFieldIsReadAndNoDigestMoves) {
  Request whole;
  ASSERT_TRUE(parse_request(v1_file("whole_request.json"), whole));
  EXPECT_TRUE(validate(whole));
  EXPECT_EQ(request_digest(whole, "secret"), "sha256:82ba51e6ef4e5a3828d94a6b5e36ca668dc95835f3b7e14977ad72a5af160d40");
  EXPECT_EQ(request_digest({.argv = {"true"}}, "secret"),
            "sha256:23b3c918273d1548779da3a49374aef3467bb576cba4948dd3995a051529ef72");
}

}  // namespace entomb::test
