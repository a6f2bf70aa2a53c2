#include "tests/server/server_test.hpp"

namespace entomb::test {

struct Granted : ServerTest {
  static constexpr uid_t bot = 43220;
  static constexpr uid_t dev = 43221;
  static constexpr uid_t stranger = 43222;

  std::string policy(const std::string& team_verbs = R"(["greet"])") {
    return R"([verbs.greet]
argv = ["sh", "-c", "cat /opt/tool/word; echo $0 $CI | tee out", "{who}"]
params.who.default = "world"
accepts = ["env.CI"]
mounts = [{ from = ")" +
           path("tool") + R"(", to = "/opt/tool" }]
collect = ["out"]
[verbs.nap]
argv = ["sleep", "999"]
[principals.bot]
uid = 43220
acts_for = ["team-*", "guest"]
[principals."team-*"]
verbs = )" +
           team_verbs + R"(
max_jobs = 1
[principals.dev]
uid = 43221
argv = true
inputs = [")" +
           path("open") + R"("]
mounts = [")" +
           path("open") + R"("]
repos = [")" +
           path("open/*") + R"("]
max = { wall = "1m", memory = "4GiB" }
)";
  }
  void SetUp() override {
    ServerTest::SetUp();
    write("tool/word", "hello ");
    write("open/f", "open\n");
    write("secret/f", "secret\n");
    serve({"--policy", write("policy.toml", policy(R"(["greet", "nap"])")), "-j", "2"});
  }
  void reload(const std::string& text) {
    write("policy.toml", text);
    server().signal(SIGHUP);
  }
  std::string nap(const std::string& team) {
    return client({"submit", "--as", team, "--verb", "nap"}, bot).out.substr(0, 20);
  }
};
INSTANTIATE_TEST_SUITE_P(As, Granted, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Granted, ServiceRunsVerbsForItsRequestersAndTheTrailTellsThemApart) {
  EXPECT_EQ(client({"run", "--as", "team-a", "--verb", "greet"}, bot).out, "hello world\n");
  EXPECT_EQ(client({"run", "--as", "team-b", "--verb", "greet", "--param", "who=$(id)", "--env", "CI=1"}, bot).out,
            "hello $(id) 1\n");
  for (const auto& [as, uid] : {std::pair{"outsider", bot}, {"guest", bot}, {"team-a", dev}, {"team-a", stranger}}) {
    const Document result(client({"run", "--json", "--as", as, "--verb", "greet"}, uid).out);
    EXPECT_EQ(result.ending(), "refused denied") << as << uid;
  }
  EXPECT_EQ(trail({"--principal", "team-a"}), "submitted started ended denied denied");
  EXPECT_EQ(trail({"--principal", "team-a"}, "/uid"), "43220 43220 43220 43221 43222");
  EXPECT_EQ(trail({"--principal", "outsider"}, "/caller"), "bot");
  EXPECT_THAT(trail({"--principal", "outsider"}, "/request_digest"), StartsWith("sha256:"));
  EXPECT_THAT(client({"audit", "--as", "team-b"}, bot).out, AllOf(HasSubstr("team-b"), Not(HasSubstr("team-a"))));
  EXPECT_EQ(client({"stats"}, stranger).status, 125);
}

TEST_P(Granted, VerbTakesNothingElseOfTheCallers) {
  const std::vector<Words> extras{{"--env", "BASH_ENV=x"}, {"--cwd", "x"},        {"--stdin", "open/f"},
                                  {"--input", "open/f"},   {"--mount", "open"},   {"--wall", "1s"},
                                  {"--collect", "**"},     {"--waive", "memory"}, {"--param", "who=-x"},
                                  {"--param", "other=x"},  {"--repo", "open/r"},  {"--", "sh"}};
  for (Words words : extras) {
    words.insert(words.begin(), {"run", "--json", "--as", "team-a", "--verb", "greet"});
    EXPECT_EQ(Document(client(words, bot).out).ending(), "refused denied") << words[6];
  }
  EXPECT_THAT(submit("true", {"--as", "team-a"}, bot), HasSubstr("only verbs"));
}

TEST_P(Granted, NoPathLeadsOutOfTheGrants) {
  ASSERT_EQ(
      outside(
          R"(ln -s ../secret open/link; git init -q secret/r; git -C secret/r -c user.name=t -c user.email=t@t commit -qm x --allow-empty
      git clone -q secret/r open/good; git clone -q --shared secret/r open/shared; mkdir open/pointer
      echo "gitdir: $PWD/secret/r/.git" >open/pointer/.git)")
          .status,
      0);
  const auto ending = [&](Words flags) {
    flags.emplace_back("--json");
    return Document(client(run_words("cat open/link/f", flags), dev).out).ending();
  };
  EXPECT_EQ(
      client(run_words("cat f /opt/f", {"--input", "open/f", "--mount", "open:/opt", "--repo", "open/good"}), dev).out,
      "open\nopen\n");
  EXPECT_EQ(ending({"--input", "open"}), "exited 1") << "the link is copied as a link";
  for (const char* flag : {"--input", "--stdin", "--mount", "--overlay", "--repo", "--scratch"}) {
    for (const char* way : {"secret/r", "open/link/r", "open/../secret", "secret/missing"}) {
      EXPECT_EQ(ending({flag, way}), "refused denied") << flag << " " << way;
    }
  }
  EXPECT_EQ(ending({"--repo", "open/shared"}), "refused denied");
  EXPECT_EQ(ending({"--repo", "open/pointer"}), "refused denied");
}

TEST_P(Granted, PathIsJudgedAgainWhenTheJobStarts) {
  const std::string first = nap("team-a");
  nap("team-b");
  const std::string id = submit("cat f", {"--input", "open/f"}, dev);
  outside("ln -sf ../secret/f open/f");
  client({"cancel", first, "--as", "team-a"}, bot);
  EXPECT_EQ(wait(id, dev).ending(), "refused denied");
}

TEST_P(Granted, CeilingsHold) {
  EXPECT_THAT(submit("true", {"--wall", "2m"}, dev), HasSubstr("limits.wall: the policy allows at most 1m"));
  EXPECT_THAT(submit("true", {"--pids", "2000"}, dev), HasSubstr("at most 1024"));
  EXPECT_THAT(submit("true", {"--waive", "pids"}, dev), HasSubstr("may not waive"));
  EXPECT_EQ(wait(submit("true", {"--memory", "4GiB"}, dev), dev).ending(), "exited 0");
}

TEST_P(Granted, AnothersJobDoesNotExist) {
  const std::string id = submit("echo x >f", {"--collect", "f"}, dev);
  wait(id, dev);
  for (Words words :
       std::vector<Words>{{"show"}, {"wait"}, {"logs"}, {"cancel"}, {"discard"}, {"adopt", "--to", "x"}}) {
    words.insert(words.end(), {"--as", "team-a", id});
    EXPECT_EQ(client(words, bot).err, "entomb: there is no job '" + id + "'\n") << words[0];
  }
  EXPECT_EQ(client({"ps", "--json", "--as", "team-a"}, bot).out, "[]\n");
}

TEST_P(Granted, OneRequesterCannotStarveAnother) {
  for (int i = 0; i < 5; ++i) nap("team-a");
  EXPECT_EQ(client(run_words("echo through"), dev).out, "through\n");
  EXPECT_TRUE(eventually([&] { return sleepers() == 1; }));
}

TEST_P(Granted, ReloadIsCheckedAtStartAndAtAdoption) {
  const std::string done = Document(client({"run", "--json", "--as", "team-a", "--verb", "greet"}, bot).out)["/id"];
  const std::string running = nap("team-a");
  const std::string queued = client({"submit", "--as", "team-a", "--verb", "greet"}, bot).out.substr(0, 20);
  ::chmod(path("").c_str(), 0777);
  reload(policy("[\"gret\"]"));
  EXPECT_THAT(await_log("reload_failed")["/detail"], HasSubstr("line 13: principals.team-*.verbs[0]"));
  EXPECT_EQ(client({"adopt", done, "--as", "team-a", "--to", "before"}, bot).status, 0);
  reload(policy("[\"nap\"]"));
  await_log("reloaded");
  client({"cancel", running, "--as", "team-a"}, bot);
  EXPECT_EQ(Document(client({"wait", queued, "--as", "team-a"}, bot).out).ending(), "refused denied");
  EXPECT_THAT(client({"adopt", done, "--as", "team-a", "--to", "after"}, bot).err, HasSubstr("verb named 'greet'"));
  EXPECT_EQ(outside("ls before after").out, "after:\n\nbefore:\nout\n");
}

TEST_P(Granted, ServerUnderNohupReloadsToo) {
  stop();
  serve({"--policy", path("policy.toml")}, {.prepare = [] { ::signal(SIGHUP, SIG_IGN); }});
  reload(policy(R"(["nap"])"));
  await_log("reloaded");
  EXPECT_THAT(client({"submit", "--as", "team-a", "--verb", "greet"}, bot).err, HasSubstr("verb named 'greet'"));
}

SERVER_SUITE(WithoutAPolicy, ordinary_user);

TEST_P(WithoutAPolicy, OnlyTheServersOwnUidIsLetIn) {
  serve();
  EXPECT_THAT(submit("true", {}, ordinary_user + 5), HasSubstr("Permission denied"));
  EXPECT_THAT(submit("true", {}, root_user), HasSubstr("uid 0 may not use this server"));
  EXPECT_EQ(trail({}), "denied");
}

}  // namespace entomb::test
