// Who may hold an open sandbox, and do what in it.
#include "core/text/text.hpp"
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct SandboxGrants : SandboxTest {
  static constexpr uid_t agent = 43230;
  static constexpr uid_t bot = 43231;
  static constexpr uid_t builder = 43232;

  void SetUp() override {
    SandboxTest::SetUp();
    write("tool/word", "");
    serve({"--policy", write("policy.toml", policy(R"(["granted.test:443"])"))});
  }

  std::string policy(const std::string& network) {
    return R"([verbs.secret]
argv = ["true"]
env = { TOKEN = "hunter2" }
[verbs.count]
argv = ["sh", "-c", "echo >>log; wc -l <log"]
[verbs.tool]
argv = ["ls", "/opt/tool"]
accepts = ["collect", "inputs"]
mounts = [{ from = ")" +
           path("tool") + R"(", to = "/opt/tool" }, { from = ")" + path("tool") + R"(", to = "tool" }]
[verbs.feed]
argv = ["true"]
accepts = ["inputs"]
[principals.agent]
uid = 43230
argv = true
verbs = ["secret"]
network = )" +
           network + R"(
max_open = 2
max = { wall = "2h", idle = "20m", memory = "64MiB" }
[principals.bot]
uid = 43231
verbs = ["*"]
max_open = 4
[principals.builder]
uid = 43232
argv = true
)";
  }
};
INSTANTIATE_TEST_SUITE_P(As, SandboxGrants, ::testing::Values(ordinary_user), user_name);

TEST_P(SandboxGrants, PolicyGrantsCountsAndBoundsThem) {
  caller = builder;
  EXPECT_THAT(open(), HasSubstr("may not open sandboxes"));
  caller = agent;
  EXPECT_THAT(open({"--idle", "21m"}), HasSubstr("limits.idle: the policy allows at most 20m"));
  EXPECT_THAT(open({"--mount", "tool"}), HasSubstr("may not mount"));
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
  EXPECT_THAT(open({"--env", "ENV=x"}), HasSubstr("env: 'bot' may not run its own argv"));
  open();
  EXPECT_EQ(on_box({"exec", "--verb", "count"}).out, "1\n");
  EXPECT_EQ(on_box({"exec", "--verb", "count"}).out, "2\n");
  EXPECT_EQ(exec("true").ending(), "refused denied");
  EXPECT_THAT(on_box({"exec", "--verb", "count", "-i"}).err, HasSubstr("does not accept 'stdin'"));
  EXPECT_THAT(on_box({"exec", "--verb", "tool"}).err, HasSubstr("differ in their mounts"));
  for (const Words& words : {Words{"put", "policy.toml"}, {"get", "log"}})
    EXPECT_THAT(on_box(words).err, HasSubstr("only verbs")) << words[0];

  open({"--verb", "tool"});
  EXPECT_EQ(on_box({"exec", "--verb", "tool"}).out, "word\n");
}

TEST_P(SandboxGrants, NoCommandBorrowsAnotherVerbsPrivileges) {
  caller = agent;
  open();
  EXPECT_THAT(on_box({"exec", "--verb", "secret"}).err, HasSubstr("differ in their env"));
  caller = bot;
  open({"--verb", "secret"});
  EXPECT_THAT(on_box({"exec", "--verb", "count"}).err, HasSubstr("differ in their env"));
  open({"--verb", "feed"});
  EXPECT_THAT(on_box({"exec", "--verb", "count"}).err, HasSubstr("does not accept 'inputs'"));
}

TEST_P(SandboxGrants, TransfersInAVerbsSandboxReachOnlyWhatInputsAndCollectDo) {
  outside("mkdir tree; echo mine >tree/file; ln -s /opt/tool tree/link; ln -s /tmp tree/tmp; mkdir -m 777 out");
  caller = bot;
  open({"--verb", "tool"});
  EXPECT_EQ(on_box({"put", "tree", "tree/file:~/file"}).status, 0);
  EXPECT_EQ(on_box({"get", "~/file"}).out, "mine\n");
  for (const Words& words : {Words{"get", "/opt/tool/word"},
                             {"get", "tree/link/word"},
                             {"get", "tree/link"},
                             {"get", "tool/word"},
                             {"put", "tree/file:/tmp/x"},
                             {"put", "tree/file:tree/tmp/x"},
                             {"put", "tree/file:/workspace2"}})
    EXPECT_THAT(on_box(words).err, HasSubstr("must stay in the workspace or the home")) << words[1];
  EXPECT_EQ(on_box({"get", ".", "--to", "out"}).out, "wrote 1 file into 'out'\n");
}

TEST_P(SandboxGrants, GrantThatIsTakenBackEndsTheUseOfASandboxThatHasIt) {
  caller = agent;
  const std::string plain = open();
  open({"--allow", "granted.test:443"});
  for (const auto& [network, ending] :
       {std::pair{R"(["granted.test:443", "more.test:443"])", "exited 0"}, {"[]", "refused denied"}}) {
    write("policy.toml", policy(network));
    server().signal(SIGHUP);
    await_log("reloaded");
    EXPECT_EQ(exec("true").ending(), ending);
  }
  EXPECT_EQ(close().ending(), "exited 0");
  box = plain;
  EXPECT_EQ(exec("true").ending(), "exited 0");
}

TEST_P(SandboxGrants, EachGrantThatIsTakenBackDoesSo) {
  const auto reload = [&](const std::string& grants) {
    write("policy.toml", "[principals.agent]\nuid = 43230\nargv = true\nmax_open = 9\n" + grants);
    server().signal(SIGHUP);
    await_log("reloaded");
  };
  caller = agent;
  reload("");
  const std::string plain = open();
  const std::string tool = "['" + path("tool") + "']";
  const std::pair<std::string, Words> cases[] = {{"waive = ['cpu']", {"--waive", "cpu"}},
                                                 {"inputs = " + tool, {"--input", "tool"}},
                                                 {"mounts = " + tool, {"--preload", "tool"}},
                                                 {"root = true", {"--user", "root"}},
                                                 {"max.workspace = '2GiB'", {"--workspace", "2GiB"}}};
  for (const auto& [grant, flags] : cases) {
    reload(grant);
    open(flags);
    reload(grant + "\naudit = true");
    EXPECT_EQ(exec("true").ending(), "exited 0") << grant;
    reload("");
    EXPECT_EQ(exec("true").ending(), "refused denied") << grant;
    EXPECT_THAT(on_box({"get", "x"}).err, HasSubstr("taken back")) << grant;
    EXPECT_EQ(close().ending(), "exited 0");
  }
  reload("inputs = " + tool);
  open({"--input", "tool"});
  reload("inputs = ['" + path("") + "']");
  EXPECT_EQ(exec("true").ending(), "exited 0") << "a wider grant takes nothing back";
  box = plain;
  reload("max.cpu = '5s'");  // It bounds each command, and not the sandbox.
  EXPECT_EQ(exec("true").ending(), "exited 0");
}

TEST_P(SandboxGrants, CommandsThatRunCountAgainstTheShareOfTheQueue) {
  caller = agent;
  open({"--request", write("large.json", R"({"env": {"A": ")" + std::string(100'000, 'x') + R"("}})")});
  const Line line = connect_as(agent);
  const std::string command =
      R"({"id": ")" + box + R"(", "request": {"argv": ["sleep", "999"], "limits": {"grace": 0}}})";
  for (int id = 0; id < 700; ++id) line.call(id, "exec", command);
  EXPECT_THAT(line.next().message(), HasSubstr("has its share of the queue"));
}

TEST_P(SandboxGrants, EveryCommandPutAndGetIsAudited) {
  caller = agent;
  open();
  on_box({"put", "policy.toml", "tool"});
  const std::string command = exec("echo hello")["/id"];
  on_box({"get", "policy.toml"});
  close();
  EXPECT_EQ(trail({"--job", box}), "submitted opened put exec get closed ended");
  EXPECT_THAT(trail({"--job", box}, "/detail"),
              AllOf(HasSubstr("policy.toml"), HasSubstr("tool/word"), HasSubstr(command), HasSubstr("echo hello")));
  EXPECT_EQ(trail({"--job", command}), "submitted started ended");
}

TEST_P(SandboxGrants, OnePrincipalsCommandsLeaveRoomForOthers) {
  stop();
  serve({"--policy", "policy.toml", "--output-memory", "8MiB"});
  caller = agent;
  open();
  const Words nap{"exec", "--detach", "--", "sleep", "999"};
  const std::string first(trim(on_box(nap).out));
  on_box(nap);
  ASSERT_TRUE(eventually([&] { return sleepers() == 2; }));
  EXPECT_THAT(exec("true").message(), HasSubstr("have their share"));
  EXPECT_EQ(client({"run", "--verb", "count"}, bot).out, "1\n");
  client({"cancel", first}, agent);
  EXPECT_EQ(exec("true").ending(), "exited 0");
}

}  // namespace entomb::test
