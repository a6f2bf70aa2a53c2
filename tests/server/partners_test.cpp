#include "core/base/format.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {

struct Partners : ServerTest {
  Words with(const std::string& script, const std::string& fields = {}, Words flags = {}) {
    flags.insert(flags.end(), {"--partner", write("partner.json", request_line(script, fields))});
    return flags;
  }
  static std::string endings(const Document& result) {
    return result.ending() + ", " + Document(result["/partner"]).ending() + ", " + result["/ended_first"];
  }
};
INSTANTIATE_TEST_SUITE_P(As, Partners, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Partners, TalkFromSandboxesOfTheirOwn) {
  const std::string asker = "touch secret; echo 20 >/dev/stdout; read n; echo got $n >&2; cat; exit 42";
  const Document result = job("read n </dev/stdin; echo $((n + 1)); ls >&2; ls /proc/self/fd >&2", with(asker));
  EXPECT_EQ(endings(result), "exited 0, exited 42, job");
  EXPECT_EQ(result.out() + result.err() + result["/partner/stderr/text"], "0\n1\n2\n3\ngot 21\n");
}

// The side that fails is told by an end of file or a SIGPIPE, long before the other is dead.
TEST_P(Partners, WhoEndedFirstIsTrueWhenThatMakesTheOtherFail) {
  const std::string leaves = "exec <&- >&-; sleep 0.2; exit 3";
  for (const Words& flags : {Words{}, Words{"--transcript"}}) {
    EXPECT_EQ(endings(job("read n", with(leaves, {}, flags))), "exited 1, exited 3, partner");
    EXPECT_EQ(endings(job(leaves, with("exec yes", {}, flags))), "exited 3, signaled SIGPIPE, job");
  }
}

TEST_P(Partners, JobCanBeMadeToEndWithItsPartner) {
  const Words ends{"--ends-with-partner", "--grace"};
  const Document spinning = job("while :; do :; done", with("exit 43", {}, {ends[0], ends[1], "0"}));
  EXPECT_EQ(endings(spinning), "cancelled, exited 43, partner");
  EXPECT_THAT(spinning["/warnings"], HasSubstr("its partner had ended"));
  EXPECT_EQ(endings(job("cat; exit 3", with("exit 42", {}, {ends[0], ends[1], "1m"}))), "exited 3, exited 42, partner");
  EXPECT_EQ(job("true", {ends[0]}).message(), "ends_with_partner: needs a partner");
  const std::string absent = write("absent.json", R"({"argv": ["/absent"]})");
  EXPECT_EQ(job("while :; do :; done", {ends[0], "--partner", absent})["/verdict"], "cancelled");
}

TEST_P(Partners, JudgedRunCanBeTriedByHand) {
  const std::string reads = "read -r line; echo got $line";
  for (const std::string& streams : {std::string(R"("stdin": {"text": "case"}, "stdout_artifact": "output")"),
                                     R"("transcript": true, "partner": )" + request_line("echo case")}) {
    Process run = start({"run", "-it", "--request", write("judged.json", request_line(reads, streams))});
    run.write("typed\n");
    EXPECT_THAT(run.finish().out, HasSubstr("got typed"));
  }
}

TEST_P(Partners, HaveLimitsOfTheirOwnAndOnePlace) {
  const auto pair = [](const std::string& job, const std::string& partner, const std::string& limits) {
    return request_line(job, R"("partner": )" + Document(request_line(partner, R"("limits": )" + limits))[""]);
  };
  const auto results =
      batch(pair("read n", "read n", R"({"wall": 0.2})") +
                pair("head -c 50M /dev/zero >f; echo; cat", "read; tail /dev/zero", R"({"memory": "16MiB"})"),
            {"-j", "1"});
  EXPECT_EQ(endings(results.at(0)), "exited 1, wall_limit, partner");
  EXPECT_EQ(endings(results.at(1)), "exited 0, memory_limit, partner");
}

TEST_P(Partners, NeitherRunsUnlessBothCan) {
  const Document result = job("echo ran >&2", with("true", R"("mounts": [{"from": "absent"}])"));
  EXPECT_EQ(endings(result) + result.err(), "start_failed partner_failed, refused mount_failed, partner");
  const Document other = job("true", with("echo ran >&2", {}, {"--input", "absent"}));
  EXPECT_EQ(other.ending() + other["/partner/stderr/text"] + " " + other["/ended_first"],
            "start_failed input_failed job");
  EXPECT_THAT(job("true", with("true", R"("limits": {"pids": 0})")).message(), StartsWith("partner.limits.pids:"));
  EXPECT_THAT(job("true", with("true", R"("partner": {"argv": ["true"]})")).message(), StartsWith("partner.partner:"));
  EXPECT_THAT(job("true", with("true", {}, {"-i"})).message(), StartsWith("stdin:"));
}

TEST_P(Partners, TranscriptIsInOrderAndCapped) {
  const std::string asker = "printf 'a?'; read; echo b; read";
  EXPECT_EQ(job("read -n2; echo '<1'; read; echo 2", with(asker, {}, {"--transcript"})).out(), "<a?\n><1\n<b\n>2\n");
  const Document flood = job("seq 200000", with("wc -l >&2", {}, {"--transcript", "--output", "20"}));
  EXPECT_EQ(flood.out() + flood["/partner/stderr/text"], ">1\n>2\n>3\n>200000\n200000\n");
  EXPECT_EQ(job(R"(printf 'x\r<ACCEPTED\n')", with("cat >/dev/null", {}, {"--transcript"})).out(),
            ">x\\x0d<ACCEPTED\n");
}

TEST_P(Partners, FilesOfThePartnerCannotBeForged) {
  const Document result =
      job("mkdir partner; echo forged | tee partner/message >partner/score; echo own >own",
          with("echo real >message", R"("collect": ["*"])", {"--collect", "**", "--adopt-to", "out"}));
  EXPECT_EQ(outside("cd out; grep -r . | sort").out, "own:own\npartner/message:real\n") << result;
}

TEST_P(Partners, FilesOfThePartnerAreCollectedBesideItsCache) {
  const std::string fields = R"("collect": ["**"], "caches": [{"name": "c", "to": "c"}])";
  for (const std::string run : {"1", "2"}) {
    const Document result = job("true", with("echo own >own; echo cached >c/" + run, fields, {"--adopt-to", run}));
    EXPECT_EQ(read(run + "/partner/own") + read(run + "/partner/c/1"), "own\ncached\n") << result;
  }
}

TEST_P(Partners, MissingProgramIsAnErrorAndLosesNoFiles) {
  Words words = with("cat; echo none >message", R"("collect": ["*"])", {"run", "--adopt-to", "out"});
  words.insert(words.end(), {"--", "absent"});
  EXPECT_EQ(entomb(words).status, 127);
  EXPECT_EQ(read("out/partner/message"), "none\n");

  const Finished run =
      entomb(run_words("cat", {"--json", "--partner", write("partner.json", R"({"argv": ["absent"]})")}));
  const Document result(run.out);
  EXPECT_EQ(run.status, 125);
  EXPECT_EQ(result["/verdict"] + " " + result["/error/code"], "exited partner_failed");
  EXPECT_THAT(result.message(), AllOf(StartsWith("partner"), HasSubstr("absent")));
}

TEST_P(Partners, PolicyJudgesEachAndACancelEndsBoth) {
  const std::string own = "[principals.own]\nacts_for = ['*']\nargv = true\nuid = " + std::to_string(user());
  serve({"--policy", write("policy.toml", own + "\n[principals.judge]\nargv = true\npartner = true\nmax.pids = 9")});
  EXPECT_THAT(submit("true", with("true")), HasSubstr("may not give a job a partner"));
  const Words judge{"--as", "judge"};
  EXPECT_THAT(submit("true", with("true", R"("limits": {"pids": 1024})", judge)), HasSubstr("partner.limits.pids"));
  EXPECT_THAT(submit("true", with("true", R"("inputs": [{"path": "/etc/passwd"}])", judge)), HasSubstr("may not read"));

  const std::string id = submit("exec sleep 999", with("seq 5000 >&2; exec sleep 999", {}, judge));
  ASSERT_TRUE(eventually([&] { return sleepers() == 2; }));
  const Document result(client({"cancel", id, "--as", "judge", "--json"}).out);
  EXPECT_EQ(result.ending() + " " + result["/partner/verdict"], "cancelled cancelled");
  EXPECT_THAT(result["/partner/stderr/text"], EndsWith("\n5000\n"));
  EXPECT_EQ(sleepers(), 0U);
}

// The job's init is held up, so that the job reads an end of file and exits before the cancel can reach it.
TEST_P(Partners, JobThatOutlivesItsCancelledPartnerIsCancelled) {
  Process supervisor = start(run_words("exec cat", with("exec sleep 999", {}, {"--json"})));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("cat").empty() && !cgroup().named("sleep").empty(); }));
  const std::string status_file = formatted("/proc/{}/status", cgroup().named("cat").front());
  const std::string status = read_file(status_file).value();
  const pid_t init = std::stoi(status.substr(status.find("PPid:") + 5));
  ::kill(init, SIGSTOP);
  supervisor.signal(SIGINT);
  EXPECT_TRUE(eventually([&] { return read_file(status_file).value().find("zombie") != std::string::npos; }));
  ::kill(init, SIGCONT);
  EXPECT_EQ(endings(Document(supervisor.finish().out)), "cancelled, cancelled, partner");
}

TEST_P(Partners, PairsThatAreCancelledAsTheyStartAreCancelled) {
  for (int round = 0; round < 6; ++round) {
    Process supervisor = start({"batch", "-j", "16", "-"});
    for (int i = 0; i < 16; ++i) supervisor.write(request_line("exec cat", R"("partner": {"argv": ["cat"]})"));
    ASSERT_TRUE(eventually([&] { return !cgroup().named("cat").empty(); }));
    supervisor.signal(SIGINT);
    for (std::string line; !(line = supervisor.read_line()).empty();)
      EXPECT_EQ(Document(line).ending(), "cancelled") << line;
    EXPECT_EQ(supervisor.finish().status, 130);
  }
}

TEST_P(Partners, CancelKeepsTheVerdictOfAJobThatEndedFirst) {
  Process supervisor = start(run_words("exit 3", with("cat; exec sleep 999", {}, {"--json"})));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  supervisor.signal(SIGINT);
  EXPECT_EQ(endings(Document(supervisor.finish().out)), "exited 3, cancelled, job");
}

TEST_P(Partners, FeedOnlyAVerbThatAcceptsStdin) {
  serve({"--policy", write("policy.toml", R"(verbs.closed.argv = ["sh"]
verbs.open = { argv = ["sh"], accepts = ["stdin"] }
[principals.own]
argv = true
partner = true
verbs = ["*"]
uid = )" + std::to_string(user()))});
  const auto feed = [&](const std::string& verb) {
    const std::string partner = write("partner.json", R"({"verb": ")" + verb + R"("})");
    return Document(client({"run", "--json", "--partner", partner, "--", "echo", "exit 7"}).out);
  };
  EXPECT_EQ(feed("open")["/partner/exit_code"], "7");
  EXPECT_THAT(feed("closed").message(), HasSubstr("does not accept 'stdin'"));
}

}  // namespace entomb::test
