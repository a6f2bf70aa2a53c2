#include "tests/server/server_test.hpp"

namespace entomb::test {

// The server's owner is the test itself.
struct Private : SystemTest {
  void SetUp() override {
    SystemTest::SetUp();
    std::array<int, 2> ends{};
    ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
    line.emplace(Fd(ends[0]));
    const Fd theirs(ends[1]);
    server.emplace(start({"serve", "--private", "--state", "state"}, {[&] { ::dup2(theirs.get(), STDIN_FILENO); }}));
  }
  void TearDown() override {
    line.reset();
    const Finished finished = server.value().finish();
    EXPECT_EQ(std::to_string(finished.status) + finished.out + finished.err, "0");
    SystemTest::TearDown();
  }
  Document ask(const std::string& method, const std::string& params = "{}") {
    line.value().call(7, method, params);
    return next();
  }
  Document next() { return line.value().next(); }
  static std::string named(const std::string& id, const std::string& more = "") {
    return R"({"id": ")" + id + '"' + more + "}";
  }

  std::optional<Line> line;
  std::optional<Process> server;
};
INSTANTIATE_TEST_SUITE_P(As, Private, ::testing::Values(root_user), user_name);

TEST_P(Private, AnnouncesStreamsAndForgetsARunWithoutTouchingDisk) {
  const Document accepted = ask("run", R"({"announce": true, "stream": true, "request": {"argv": ["echo", "hi"]}})");
  EXPECT_EQ(accepted["/method"] + accepted["/params/call"] + accepted["/params/new"], "accepted7true");
  const Document piece = next();
  EXPECT_EQ(piece["/method"] + piece["/params/call"] + piece["/params/text"], "output7hi\n");
  EXPECT_EQ(next()["/result/id"], accepted["/params/id"]);
  EXPECT_EQ(ask("observe", named(accepted["/params/id"]))["/error/data/code"], "not_found");
  EXPECT_EQ(ask("submit", R"({"request": {"argv": ["true"], "key": "k"}})")["/error/data/code"], "invalid_request");
  EXPECT_EQ(ask("audit")["/error/data/code"], "not_found");
  EXPECT_FALSE(std::filesystem::exists(path("state")));
}

TEST_P(Private, KeepsASubmittedJobAndItsFiles) {
  const std::string id =
      ask("submit", R"({"request": {"argv": ["sh", "-c", "seq 99999; echo x >f"], "collect": ["f"]}})")["/result/id"];
  EXPECT_EQ(ask("wait", named(id))["/result/stdout/bytes"], "588888");
  EXPECT_EQ(ask("list")["/result/0/verdict"], "exited");
  EXPECT_EQ(ask("read", named(id, R"(, "artifact": "f")"))["/result/base64"], "eAo=");
  for (const char* method : {"observe", "discard"})
    EXPECT_EQ(ask(method, named(id, R"(, "as": "other")"))["/error/data/code"], "not_found");
  ask("adopt", named(id));
  EXPECT_EQ(ask("observe", named(id))["/result/artifacts/0/state"], "adopted");
}

TEST_P(Private, KeepsOnlyTheNewestResults) {
  const std::string flood =
      R"({"request": {"argv": ["sh", "-c", "head -c 100000000 /dev/zero | tr -c x x"], "limits": {"output": "100M"}}})";
  const std::string first = ask("submit", R"({"request": {"argv": ["true"]}})")["/result/id"];
  ask("wait", named(first));
  for (int count = 0; count < 3; ++count) ask("submit", flood);
  ASSERT_TRUE(eventually([&] { return ask("stats")["/result/events/ended"] == "4"; }));
  EXPECT_EQ(ask("observe", named(first))["/error/data/code"], "not_found");
  EXPECT_EQ(ask("list")["/result/1/verdict"], "exited");
}

TEST_P(Private, OnePrincipalsFloodExpiresOnlyItsOwnResults) {
  const std::string unread = ask("submit", R"({"as": "bob", "request": {"argv": ["echo", "kept"]}})")["/result/id"];
  const std::string flood = R"({"as": "ann", "request": {"argv": ["sh", "-c", "head -c 34M /dev/zero | tr -c x x"], )"
                            R"("limits": {"output": "34M"}}})";
  const std::string first = ask("submit", flood)["/result/id"];
  for (int count = 1; count < 9; ++count) ask("submit", flood);
  ASSERT_TRUE(eventually([&] { return ask("stats")["/result/events/ended"] == "10"; }));
  EXPECT_EQ(ask("observe", named(first, R"(, "as": "ann")"))["/error/data/code"], "not_found");
  EXPECT_EQ(ask("observe", named(unread, R"(, "as": "bob")"))["/result/stdout/text"], "kept\n");
}

TEST_P(Private, AnAbandonedCallEndsAndItsJobGoesOn) {
  const std::string id = ask("submit", R"({"interactive": true, "request": {"argv": ["cat"]}})")["/result/id"];
  line.value().call(1, "wait", named(id));
  line.value().call(2, "logs", named(id, R"(, "follow": true)"));
  line.value().call(3, "wait", named(id));
  for (const std::string call : {"1", "2"}) {
    const Document ended = ask("abandon", R"({"call": )" + call + "}");
    EXPECT_EQ(ended["/id"] + ended["/error/data/code"], call + "cancelled");
    EXPECT_EQ(next()["/id"], "7");
  }
  EXPECT_EQ(ask("abandon", R"({"call": 1})")["/id"], "7");

  // No output comes for the call that followed the job, and only the third gets the result.
  EXPECT_EQ(ask("write", named(id, R"(, "text": "late", "end": true)"))["/result/taken"], "true");
  const Document last = next();
  EXPECT_EQ(last["/id"] + last["/result/stdout/text"], "3late");
  EXPECT_EQ(ask("stats")["/id"], "7");
}

TEST_P(Private, KillsEvenDetachedJobsWhenItsSocketCloses) {
  ask("submit", R"({"detach": true, "request": {"argv": ["sh", "-c", "trap '' TERM; sleep 999"], )"
                R"("limits": {"grace": "1h"}}})");
  EXPECT_TRUE(eventually([&] { return cgroup().named("sleep").size() == 1; }));
}

TEST_P(Private, NeedsASocket) {
  EXPECT_THAT(entomb({"serve", "--private"}).err, HasSubstr("socket pair"));
  EXPECT_THAT(entomb({"serve", "--private", "--socket", "sock"}).err, HasSubstr("takes no --socket"));
}

}  // namespace entomb::test
