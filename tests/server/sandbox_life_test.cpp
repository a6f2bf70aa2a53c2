// How an open sandbox ends, and who may hold one.
#include <csignal>

#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

SANDBOX_SUITE(SandboxLife, ordinary_user);

TEST_P(SandboxLife, CloseCancelsItsCommandsAndThenCollects) {
  outside("git init -q r; echo old >r/f; git -C r add f; git -C r -c user.name=t -c user.email=t@t commit -qm x");
  serve();
  open({"--repo", "r", "--diff", "--collect", "f"});
  Process running = start_on_box(exec_words("echo new >f; echo; sleep 999"));
  running.read_line();
  EXPECT_EQ(Document(on_box({"close", "--adopt-to", "out"}).out).ending(), "exited 0");
  EXPECT_EQ(running.finish().status, 130);
  EXPECT_EQ(read("out/f"), "new\n");
  EXPECT_THAT(read("out/changes.patch"), HasSubstr("-old\n+new\n"));
  EXPECT_EQ(exec("true").ending(), "refused sandbox_closed");
  EXPECT_EQ(close().ending(), "exited 0") << "a second close gives the same result";
}

TEST_P(SandboxLife, EndsWhenIdleButNotWhileACommandRuns) {
  serve();
  const Line line = connect();
  line.call(1, "open", R"({"request": {"limits": {"idle": "2s"}, "collect": ["f"]}})");
  box = line.next()["/result/id"];
  line.call(2, "exec", R"({"id": ")" + box + R"(", "request": {"argv": ["sh", "-c", "sleep 3; touch f; sleep 999 &"]}})");
  EXPECT_EQ(line.next()["/result/verdict"], "exited");
  const Document ended = wait(box);
  EXPECT_EQ(ended.ending() + ended["/limits_hit"] + ended["/artifacts/0/path"], R"(wall_limit["idle"]f)");
  EXPECT_EQ(sleepers(), 0U);
}

TEST_P(SandboxLife, EndsAtItsWallAndWithItsConnection) {
  serve();
  open({"--wall", "2s"});
  exec("sleep 999", {"--wall", "1h"});
  const Document ended = wait(box);
  EXPECT_EQ(ended.ending() + ended["/limits_hit"], R"(wall_limit["wall"])");
  {
    const Line line = connect();
    line.call(1, "open", R"({"request": {}})");
    box = line.next()["/result/id"];
    EXPECT_EQ(exec("sleep 999 &").ending(), "exited 0");
  }
  EXPECT_EQ(wait(box).ending(), "cancelled");
  EXPECT_EQ(sleepers(), 0U);
}

TEST_P(SandboxLife, DrainWaitsOnlyForTheCommandsThatRun) {
  serve();
  open();
  Process running = start_on_box({"exec", "-i", "--", "sh", "-c", "trap 'echo signalled' TERM; echo; sleep 1; echo done"});
  running.read_line();
  server().signal(SIGTERM);
  EXPECT_EQ(running.finish().out, "done\n");
  EXPECT_EQ(server().finish().status, 0);
  serve();
  EXPECT_EQ(wait(box).ending(), "cancelled");
}

TEST_P(SandboxLife, IsLostWithItsCommandsAfterACrash) {
  serve();
  for (const bool whole_server : {false, true}) {
    open({"--key", whole_server ? "server" : "launcher"});
    const std::string id = on_box(exec_words("exec sleep 999", {"--detach"})).out.substr(0, 20);
    ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
    ::kill(whole_server ? server().pid() : server_group().named("entomb-launcher").at(0), SIGKILL);
    if (whole_server) {
      server().finish();
      serve();
    }
    EXPECT_THAT(wait(box).ending(), StartsWith("lost"));
    EXPECT_THAT(wait(id).ending(), StartsWith("lost"));
    EXPECT_EQ(sleepers(), 0U);
  }
  EXPECT_THAT(open({"--key", "server"}), HasSubstr("it has ended as lost"));
}

TEST_P(SandboxLife, NeedsThePidsControllerWhateverIsWaived) {
  Process bare = start({"serve", "--socket", "sock", "--state", "state"}, {.undelegated = true});
  while (Document(bare.read_error_line())["/event"] != "ready") {
  }
  EXPECT_THAT(open({"--waive", "memory,pids"}), HasSubstr("an open sandbox needs the pids controller"));
  bare.signal(SIGTERM);
  EXPECT_EQ(bare.finish().status, 0);
}

struct SandboxGrants : SandboxTest {
  static constexpr uid_t agent = 43230;
  static constexpr uid_t bot = 43231;
  static constexpr uid_t builder = 43232;

  void SetUp() override {
    SandboxTest::SetUp();
    write("tool/word", "");
    serve({"--policy", write("policy.toml", R"([verbs.count]
argv = ["sh", "-c", "echo >>log; wc -l <log"]
[verbs.tool]
argv = ["ls", "/opt/tool"]
accepts = ["collect"]
mounts = [{ from = ")" + path("tool") + R"(", to = "/opt/tool" }]
[principals.agent]
uid = 43230
argv = true
max_open = 2
max = { wall = "2h", idle = "20m", memory = "64MiB" }
[principals.bot]
uid = 43231
verbs = ["count", "tool"]
max_open = 2
[principals.builder]
uid = 43232
argv = true
)")});
  }
};
INSTANTIATE_TEST_SUITE_P(As, SandboxGrants, ::testing::Values(ordinary_user), user_name);

TEST_P(SandboxGrants, PolicyGrantsCountsAndBoundsThem) {
  caller = builder;
  EXPECT_THAT(open(), HasSubstr("may not open sandboxes"));
  caller = agent;
  EXPECT_THAT(open({"--idle", "21m"}), HasSubstr("limits.idle: the policy allows at most 20m"));
  EXPECT_THAT(open({"--mount", "tool"}), HasSubstr("outside what the policy grants"));
  const std::string first = open({"--key", "first"});
  EXPECT_THAT(open(), SizeIs(20));
  EXPECT_THAT(open(), HasSubstr("may hold 2 open at once"));
  EXPECT_EQ(exec("true", {"--memory", "65MiB"}).ending(), "refused denied");
  EXPECT_EQ(exec("cat", {"--stdin", "tool/word"}).ending(), "refused denied");
  close();
  EXPECT_THAT(open(), SizeIs(20));
  EXPECT_EQ(open({"--key", "first"}), first);

  caller = bot;
  for (const Words& words : {Words{"exec", "--verb", "count"}, {"put", "policy.toml"}, {"get", "log"}, {"close"}})
    EXPECT_THAT(on_box(words).err, HasSubstr("there is no job")) << words[0];
}

TEST_P(SandboxGrants, PrincipalWithOnlyVerbsRunsOnlyVerbs) {
  caller = bot;
  EXPECT_THAT(open({"--env", "ENV=x"}), HasSubstr("does not accept the caller's env"));
  open();
  EXPECT_EQ(on_box({"exec", "--verb", "count"}).out, "1\n");
  EXPECT_EQ(on_box({"exec", "--verb", "count"}).out, "2\n");
  EXPECT_EQ(exec("true").ending(), "refused denied");
  EXPECT_THAT(on_box({"exec", "--verb", "count", "-i"}).err, HasSubstr("does not accept the caller's stdin"));
  EXPECT_THAT(on_box({"exec", "--verb", "tool"}).err, HasSubstr("differ in their mounts"));
  for (const Words& words : {Words{"put", "policy.toml"}, {"get", "log"}})
    EXPECT_THAT(on_box(words).err, HasSubstr("runs only verbs")) << words[0];

  open({"--verb", "tool"});
  EXPECT_EQ(on_box({"exec", "--verb", "tool"}).out, "word\n");
  EXPECT_EQ(on_box({"get", "/opt/tool/word"}).status, 0);
  EXPECT_EQ(on_box({"put", "policy.toml"}).status, 125);
}

TEST_P(SandboxGrants, EveryCommandPutAndGetIsAudited) {
  caller = agent;
  open();
  on_box({"put", "policy.toml"});
  const std::string command = exec("echo hello")["/id"];
  on_box({"get", "policy.toml"});
  close();
  EXPECT_EQ(trail({"--job", box}), "submitted opened put exec get closed ended");
  EXPECT_THAT(trail({"--job", box}, "/detail"), AllOf(HasSubstr("policy.toml"), HasSubstr(command), HasSubstr("echo hello")));
  EXPECT_EQ(trail({"--job", command}), "submitted started ended");
}

}  // namespace entomb::test
