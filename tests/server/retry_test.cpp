#include "tests/server/server_test.hpp"

namespace entomb::test {

SERVER_SUITE(Retried, ordinary_user);

TEST_P(Retried, OnlyWhatIsNamedRunsAgainAndEachAttemptStays) {
  const auto line = [](const std::string& key, const std::string& script) {
    return request_line(script, R"("mounts": [{"from": "gate", "to": "gate"}], "key": )" + as_json(key));
  };
  const std::string lines = line("failed", "exit 1") + line("late", "[ -e gate/open ] || exec sleep 999");
  write("gate/placeholder", "");
  Process first = start({"batch", "-j", "1", "--state", "state", write("first.jsonl", lines)});
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  first.signal(SIGINT);
  const auto attempts = Document::lines(first.finish().out);
  ASSERT_THAT(attempts, SizeIs(2));
  write("gate/open", "");

  EXPECT_EQ(batch(lines, {"--state", "state"}).at(1).ending(), "cancelled");
  EXPECT_EQ(batch(lines, {"--state", "state", "--retry", "lost"}).at(1)["/id"], attempts[1]["/id"]);
  EXPECT_EQ(batch(line("late", "true"), {"--state", "state", "--retry", "cancelled"}).at(0).ending(),
            "refused key_conflict");
  const auto resumed = batch(lines, {"--state", "state", "--retry", "lost, cancelled"});
  EXPECT_EQ(resumed.at(0)["/id"], attempts[0]["/id"]);
  EXPECT_EQ(resumed.at(1).ending(), "exited 0");
  EXPECT_EQ(batch(lines, {"--state", "state", "--retry", "cancelled"}).at(1)["/id"], resumed[1]["/id"]);
  EXPECT_THAT(entomb({"batch", "--retry", "exited", "-"}).err, HasSubstr("--retry takes lost"));

  serve();
  EXPECT_EQ(wait(attempts[1]["/id"]).ending() + wait(attempts[1]["/id"])["/key"], "cancelledlate");
}

TEST_P(Retried, SummarySaysWhatDidNotRunAgain) {
  const Words words{"batch", "--state", "state", write("lines", request_line("true", R"("key": "k")"))};
  EXPECT_THAT(entomb(words).err, EndsWith(": 1 succeeded\n"));
  EXPECT_THAT(entomb(words).err, EndsWith(": 1 succeeded (1 from earlier records, not run again)\n"));
}

TEST_P(Retried, ResultFromTheRecordsSaysSoEvenIfTheJobNeverRan) {
  serve();
  for (const std::string way : {"--state=own", "--socket=sock"}) {
    const std::string line = request_line("true", R"("key": "k", "inputs": [{"path": "late"}])");
    const Words batch_words{"batch", way, write("lines", line)};
    const Finished first = entomb(batch_words);
    EXPECT_THAT(first.out + first.err, Not(HasSubstr("records")));
    write("late", "");
    const Finished again = entomb(batch_words);
    EXPECT_EQ(Document(again.out)["/from_records"], "true") << way;
    EXPECT_THAT(again.err, AllOf(HasSubstr("1 from earlier records"), HasSubstr("--retry ")));
    std::filesystem::remove(path("late"));

    const auto twins =
        batch(request_line("true", R"("key": "twin")") + request_line("true", R"("key": "twin")"), {way});
    EXPECT_EQ(std::ranges::count(twins, "true", [](const Document& twin) { return twin["/from_records"]; }), 1);

    EXPECT_EQ(entomb(run_words("echo hi", {way, "--key", "run"})).err, "");
    const Finished rerun = entomb(run_words("echo hi", {way, "--key", "run"}));
    EXPECT_EQ(rerun.out, "hi\n");
    EXPECT_THAT(rerun.err, HasSubstr("this result is from the records"));
    EXPECT_EQ(job("echo hi", {way, "--key", "run"})["/from_records"], "true");
  }
}

TEST_P(Retried, ThroughAServer) {
  serve();
  const std::string line = request_line("true", R"("key": "k", "mounts": [{"from": "late"}])");
  EXPECT_EQ(batch(line, {"--socket", "sock"}).at(0).ending(), "refused mount_failed");
  write("late/placeholder", "");
  EXPECT_EQ(batch(line, {"--socket", "sock"}).at(0).ending(), "refused mount_failed");
  EXPECT_EQ(batch(line, {"--socket", "sock", "--retry", "refused"}).at(0).ending(), "exited 0");
}

}  // namespace entomb::test
