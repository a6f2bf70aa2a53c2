// The released methods of the control socket.

#include "tests/release/release.hpp"

namespace entomb::test {

SERVER_SUITE(Released, root_user);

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
  const json::value old_stats = parse_json(released_file("v1/stats.json")).value();
  for (const auto& [name, value] : old_stats.as_object()) EXPECT_NE(stats["/result/" + std::string(name)], "(absent)");
  expect_lines_hold(R"({"error": {"code": -32000, "data": {"code": "not_found"}}})", ask("wait", R"({"id": "x"})")[""]);
}

struct ReleasedProtocol : SecondReleaseTest {};
INSTANTIATE_TEST_SUITE_P(As, ReleasedProtocol, ::testing::Values(root_user), user_name);

// The methods, parameters and notifications that the second release added.
TEST_P(ReleasedProtocol, AnswersAsItDid) {
  serve_it();
  const Line line = connect();
  expect_same_answers("v2/protocol.jsonl", [&](const json::value& step) {
    line.call(1, std::string(step.at("method").as_string()), json_text(step.at("params")));
    json::array messages;
    // Notifications come first, and have no id.
    while (messages.empty() || !messages.back().as_object().contains("id"))
      messages.push_back(parse_json(line.next_text()).value());
    return messages;
  });
}

}  // namespace entomb::test
