#include "core/text/text.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {

// The server's own user is no principal. A bot has run four jobs for two teams.
struct Operators : ServerTest {
  static constexpr uid_t bot = 43220;

  void SetUp() override {
    ServerTest::SetUp();
    serve({"--policy", write("policy.toml", R"([principals.bot]
uid = 43220
acts_for = ["team-*"]
[principals."team-*"]
argv = true
max = { wall = "1m" })")});
    ids = {submit("true", {"--as", "team-a", "--key", "both", "--label", "suite=unit"}, bot),
           submit("exit 3", {"--as", "team-a", "--key", "three", "--label", "suite=e2e", "--label", "pr=7"}, bot),
           submit("kill -ABRT $$", {"--as", "team-b", "--key", "both"}, bot)};
    for (size_t i = 0; i < ids.size(); ++i) client({"wait", "--as", i < 2 ? "team-a" : "team-b", ids[i]}, bot);
    ids.push_back(submit("exec sleep 999", {"--as", "team-b"}, bot));
    ASSERT_TRUE(eventually([&] { return Document(client({"show", ids[3]}).out)["/step"] == "run"; }));
  }
  // The places in `ids` of the jobs that a listing has.
  std::string places_in(const Finished& listing) {
    std::string places;
    for (size_t i = 0; i < ids.size(); ++i)
      places += listing.out.find(ids[i]) != std::string::npos ? std::to_string(i) : "";
    return places + listing.err;
  }
  std::string listed(Words flags, std::optional<uid_t> uid = {}) {
    flags.insert(flags.begin(), "ps");
    return places_in(client(flags, uid));
  }

  Words ids;
};
INSTANTIATE_TEST_SUITE_P(As, Operators, ::testing::Values(ordinary_user), user_name);

TEST_P(Operators, SeeEveryPrincipalsJobsAndFilterThem) {
  const Document all(client({"ps", "--all", "--json"}).out);
  EXPECT_EQ(all["/1/exit_code"], "3");
  EXPECT_EQ(all["/1/labels"], R"({"pr":"7","suite":"e2e"})");
  EXPECT_EQ(all["/1/wall_ns"], Document(client({"show", ids[1]}).out)["/usage/wall_ns"]);
  EXPECT_EQ(all["/2/signal"], "SIGABRT");
  EXPECT_EQ(all["/3/step"], "run");
  EXPECT_THAT(client({"ps", "-a"}).out,
              ::testing::ContainsRegex("exited +3 +0\\.[0-9]{3} .* team-a +three +pr=7,suite=e2e"));

  EXPECT_EQ(listed({"-a"}), "0123");
  EXPECT_EQ(listed({"--principal", "team-b"}), "23");
  EXPECT_EQ(listed({"-a", "--failed"}), "12");
  EXPECT_EQ(listed({"-a", "--status", "queued,running"}), "3");
  EXPECT_EQ(listed({"-a", "--verdict", "exited", "--last", "1"}), "1");
  EXPECT_EQ(listed({"-a", "--label", "suite"}), "01");
  EXPECT_EQ(listed({"-a", "--label", "suite=unit"}), "0");
  EXPECT_EQ(listed({"-a", "--label", "suite=unit", "--label", "pr"}), "");
  EXPECT_EQ(listed({"-a", "--since", "1h"}), "0123");
  EXPECT_EQ(listed({"-a", "--since", "2200-01-01"}), "");
  EXPECT_THAT(listed({"-a", "--verdict", "exit"}), HasSubstr("the nearest is 'exited'"));
}

TEST_P(Operators, AreTheOnlyOnesWhoDo) {
  EXPECT_EQ(listed({"--as", "team-a"}, bot), "01");
  for (const Words& flags : {Words{"-a"}, Words{"-a", "--as", "team-a"}, Words{"--principal", "team-b"}})
    EXPECT_THAT(listed(flags, bot), StartsWith("entomb: only the server's own user"));
  EXPECT_THAT(client({"show", "--as", "team-a", ids[2].substr(0, 10)}, bot).err, HasSubstr("there is no job"));
  for (const auto& [uid, more] : {std::pair{bot, ""}, {user(), R"(, "guest": true)"}}) {
    const Line line = connect_as(uid);
    line.call(1, "observe", R"({"all": true, "id": ")" + ids[2] + "\"" + more + "}");
    EXPECT_EQ(line.next()["/error/data/code"], "denied");
  }
}

TEST_P(Operators, ShowAJobByItsKeyOrTheStartOfItsId) {
  EXPECT_EQ(Document(client({"show", "three"}).out).ending(), "exited 3");
  EXPECT_EQ(Document(client({"show", ids[3].substr(0, 10)}).out)["/state"], "running");
  EXPECT_EQ(Document(client({"show", "--as", "team-b", "both"}, bot).out)["/id"], ids[2]);
  EXPECT_THAT(client({"show", "both"}).err, AllOf(HasSubstr("names several jobs"), HasSubstr("give an id")));
  EXPECT_THAT(client({"show", "--as", "team-a", ids[0].substr(0, 3)}, bot).err, HasSubstr("at least 4 characters"));
}

TEST_P(Operators, ActOnAnyJobAndThatIsAudited) {
  EXPECT_EQ(listed({}), "0123");
  EXPECT_EQ(client({"wait", "three"}).status, 3);
  const std::string id = submit("echo hi; echo kept >f", {"--as", "team-a", "--key", "files", "--collect", "f"}, bot);
  EXPECT_EQ(client({"logs", "-f", "files"}).out, "hi\n");
  EXPECT_EQ(client({"adopt", id.substr(0, 8), "--to", "got"}).err, "");
  EXPECT_EQ(read("got/f"), "kept\n");
  EXPECT_EQ(client({"discard", "files"}).err, "");
  EXPECT_EQ(client({"cancel", ids[3].substr(0, 8)}).out, "cancelled\n");
  EXPECT_THAT(trail({"--job", ids[3].substr(0, 8)}), EndsWith("operator cancelled ended"));
  const std::string uid = std::to_string(user());
  std::string acts;
  for (const Document& event : Document::lines(client({"audit", "--json", "--job", "files"}).out)) {
    if (event["/event"] == "operator" && event["/uid"] == uid) acts += event["/detail"] + " ";
  }
  EXPECT_EQ(acts, "logs observe read adopt discard ");
  EXPECT_THAT(submit("true"), HasSubstr("no principal with uid"));
}

TEST_P(Operators, AreNotLedToAnotherJobByATeamsKey) {
  const std::string start = ids[3].substr(0, 8);
  const std::string decoy = submit("true", {"--as", "team-a", "--key", start}, bot);
  EXPECT_THAT(client({"cancel", start}).err, HasSubstr("names several jobs"));
  EXPECT_EQ(Document(client({"wait", "--as", "team-a", start}, bot).out)["/id"], decoy);
  for (const std::string& name : {start, ids[3]})
    EXPECT_THAT(client({"cancel", "--as", "team-c", name}, bot).err, HasSubstr("there is no job"));
  EXPECT_EQ(listed({"--status", "running"}), "3");
}

TEST_P(Operators, SeeWhyAJobFailedThoughItExitedWithZero) {
  stop();
  serve({"--store-size", "1K"});
  const std::string id = submit("seq 9999 >f", {"--collect", "f"});
  const Document result = wait(id);
  ASSERT_EQ(result["/exit_code"] + " " + result["/error/code"], "0 store_full");
  EXPECT_THAT(client({"ps", "--failed"}).out, AllOf(HasSubstr(id), HasSubstr(result.message().substr(0, 40))));
}

TEST_P(Operators, ReadAStateFolderWithoutItsServer) {
  EXPECT_EQ(places_in(entomb({"ps", "--state", "state", "--status", "unfinished"})), "3");
  const std::string shown = client({"show", "three"}).out;
  const std::string events = client({"audit", "--json", "--principal", "team-a"}).out;
  stop();
  EXPECT_EQ(places_in(entomb({"ps", "--state", "state", "--failed"})), "123");
  EXPECT_EQ(places_in(entomb({"ps", "--state", "state", "--as", "team-a"})), "01");
  EXPECT_EQ(entomb({"show", "--state", "state", "three"}).out, shown);
  EXPECT_THAT(events, HasSubstr(ids[1]));
  EXPECT_EQ(entomb({"audit", "--state", "state", "--json", "--principal", "team-a"}).out, events);
  EXPECT_THAT(entomb({"ps", "--state", "typo"}).err, HasSubstr("there are no records"));
  EXPECT_FALSE(std::filesystem::exists(path("typo")));
}

TEST_P(Operators, FindAnOldJobBehindManyPages) {
  std::string lines;
  for (int i = 0; i < 1100; ++i) lines += "{\"argv\": [\"true\"]}\n";
  ASSERT_EQ(client({"batch", "--as", "team-c", write("many", lines)}, bot).status, 0);
  EXPECT_EQ(listed({"-a"}), "");
  EXPECT_EQ(listed({"-a", "--failed"}), "12");
  EXPECT_THAT(split(client({"ps", "-a", "--last", "5000"}).out, '\n'), SizeIs(1105));
  EXPECT_THAT(split(entomb({"ps", "--state", "state", "--last", "1050"}).out, '\n'), SizeIs(1051));
  EXPECT_EQ(entomb({"audit", "--state", "state", "--json"}).out, client({"audit", "--json"}).out);
}

TEST_P(Operators, GetHistogramsAndUsageByPrincipal) {
  client({"run", "--as", R"(team-"\)", "--", "sleep", "0.3"}, bot);
  const std::string text = client({"stats", "--prometheus"}).out;
  for (const std::string& name : Words{"queue", "setup", "run"}) {
    EXPECT_THAT(text, HasSubstr("entomb_" + name + "_seconds_bucket{le=\"3600\"} 4\nentomb_" + name +
                                "_seconds_bucket{le=\"+Inf\"} 4\n"));
  }
  EXPECT_THAT(text, Not(HasSubstr("entomb_run_seconds_bucket{le=\"0.25\"} 4")));
  const Document alone(client({"show", ids[2]}).out);
  EXPECT_THAT(text, HasSubstr("entomb_peak_memory_bytes{principal=\"team-b\"} " + alone["/usage/peak_memory_bytes"]));
  EXPECT_THAT(text, HasSubstr(R"(entomb_cpu_seconds_total{principal="team-\\\"\\\\"} 0.)"));
  EXPECT_THAT(client({"stats", "--prometheus", "--as", "team-a"}, bot).out,
              AllOf(HasSubstr("entomb_memory_byte_seconds_total{principal=\"team-a\"}"), Not(HasSubstr("team-b"))));
}

TEST_P(Operators, CheckAPolicy) {
  EXPECT_THAT(entomb({"policy", "check", "policy.toml"}).out, ::testing::ContainsRegex("bot +43220 +team-\\* +no"));
  const Document team(entomb({"policy", "check", "policy.toml", "--as", "team-x", "--json"}).out);
  EXPECT_EQ(team["/argv"], "true");
  EXPECT_EQ(team["/mounts"], "[]");
  EXPECT_EQ(team["/max/wall"], "1m");
  EXPECT_EQ(team["/max/memory"], "2GiB");
  EXPECT_EQ(entomb({"policy", "check", "policy.toml", "--as", "nobody"}).status, 1);
  const Finished bad = entomb({"policy", "check", write("bad.toml", "[principals.a]\n\nargs = true\n")});
  EXPECT_EQ(bad.status, 125);
  EXPECT_THAT(bad.err, AllOf(HasSubstr("line 3"), HasSubstr("argv")));
}

}  // namespace entomb::test
