#include "core/store/records.hpp"

#include <thread>

#include "core/store/database.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {

SERVER_SUITE(Recorded, root_user);

TEST_P(Recorded, KeyNamesOneJobAcrossRacesAndRestarts) {
  serve();
  const Line one(path("sock"));
  const Line two(path("sock"));
  for (int id = 0; id < 20; ++id) {
    (id % 2 == 0 ? one : two)
        .call(id, "run", R"({"request": {"argv": ["bash", "-c", "date +%N"], "key": "k", "env": {"A": "1"}}})");
  }
  std::set<std::string> results;
  for (int id = 0; id < 20; ++id) results.insert((id % 2 == 0 ? one : two).next()["/result"]);
  ASSERT_THAT(results, SizeIs(1));
  const Document first(*results.begin());
  stop();
  serve();
  EXPECT_EQ(client(run_words("date +%N", {"--key", "k", "--env", "A=1"})).out, first.out());
  EXPECT_THAT(submit("date +%N", {"--key", "k", "--env", "A=2"}), HasSubstr("request was different"));
  EXPECT_THAT(submit("date +%N", {"--key", "k", "--as", "another"}), AllOf(SizeIs(20), Not(first["/id"])));
}

TEST_P(Recorded, CrashMakesQueuedAndLiveJobsLostForGood) {
  serve({"-j", "1"});
  const std::string done = submit("echo kept");
  wait(done);
  const std::string live = submit("exec sleep 999", {"--key", "live"});
  const std::string queued = submit("true", {"--key", "queued"});
  ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
  Process waiter = start_client({"wait", live});
  server().signal(SIGKILL);
  server().finish();
  EXPECT_EQ(waiter.finish().status, 125);
  serve();
  EXPECT_EQ(sleepers(), 0U);
  EXPECT_EQ(wait(done).out(), "kept\n");
  EXPECT_EQ(submit("exec sleep 999", {"--key", "live"}) + submit("true", {"--key", "queued"}), live + queued);
  EXPECT_EQ(wait(live).ending() + ", " + wait(queued).ending(), "lost supervisor_lost, lost supervisor_lost");
  EXPECT_EQ(trail({"--job", queued}), "submitted ended resubmitted");
}

// The kills fall across submission, staging, running, collecting and recording.
TEST_P(Recorded, NoAcknowledgedJobOrResultIsLostWheneverTheServerIsKilled) {
  const auto request = [](int round) {
    return R"({"detach": true, "request": {"argv": ["sh", "-c", "date +%N | tee f"], "collect": ["f"], "key": ")" +
           std::to_string(round) + "\"}}";
  };
  serve();
  for (int round = 0; round < 30; ++round) {
    const Line line(path("sock"));
    line.call(1, "submit", request(round));
    const std::string id = line.next()["/result/id"];
    line.call(2, "wait", R"({"id": ")" + id + "\"}");
    const std::string reported = round % 10 == 9 ? line.next()["/result"] : "";
    std::this_thread::sleep_for(std::chrono::microseconds(round * 500));
    server().signal(SIGKILL);
    server().finish();
    serve();
    const Line again(path("sock"));
    again.call(1, "run", request(round));
    const Document result(again.next()["/result"]);
    EXPECT_EQ(result["/id"], id);
    EXPECT_THAT(result.ending(), ::testing::AnyOf("exited 0", "lost supervisor_lost"));
    EXPECT_TRUE(reported.empty() || reported == result[""]);
    EXPECT_THAT(trail({"--job", id}), ::testing::MatchesRegex("submitted (started )?ended resubmitted"));
  }
}

TEST_P(Recorded, SecondServerIsRefused) {
  serve();
  EXPECT_THAT(entomb({"serve", "--socket", "other", "--state", "state"}).err,
              HasSubstr("another Entomb keeps the records"));
  EXPECT_THAT(entomb({"serve", "--socket", "sock", "--state", "other"}).err, HasSubstr("already in use"));
  EXPECT_EQ(client({"ps"}).status, 0);
}

TEST_P(Recorded, SecretsAreNeverStoredAndTheTrailIsAppendOnly) {
  serve();
  Process run =
      start_client(run_words("cat >/dev/null # marker", {"--env", "A=hunter2", "--stdin", "-", "--key", "k"}));
  run.write("hunter2");
  EXPECT_EQ(run.finish().status, 0);
  EXPECT_EQ(outside("cat state/records.db* | grep -aoE 'hunter2|marker' | sort -u").out, "marker\n");
  stop();
  const std::array<const char*, 5> same_version{"", "", "", "", ""};
  const auto database = std::move(Database::open(path("state/records.db"), same_version).value());
  EXPECT_THAT(database->run("DELETE FROM audit").error().message, HasSubstr("append-only"));
  EXPECT_THAT(database->run("UPDATE audit SET uid = 1").error().message, HasSubstr("append-only"));
  ASSERT_TRUE(database->run("PRAGMA user_version = 99"));
  EXPECT_THAT(entomb({"serve", "--socket", "sock", "--state", "state"}).err, HasSubstr("newer Entomb"));
}

TEST_P(Recorded, KeysOutliveResults) {
  serve();
  const std::string keyed = submit("true", {"--key", "k"});
  const std::string plain = submit("true");
  wait(keyed);
  wait(plain);
  stop();
  serve({"--retention", "0"});
  EXPECT_THAT(client({"show", plain}).err, HasSubstr("no job"));
  EXPECT_EQ(submit("true", {"--key", "k"}), keyed);
  EXPECT_THAT(client({"wait", keyed}).err, HasSubstr("ended as exited, and its result is no longer kept"));
}

TEST_P(Recorded, FullDiskRefusesNewWorkAndLosesNothing) {
  write("state/.keep", "");
  serve({}, {.prepare = [] { mount_privately("tmpfs", "state", "tmpfs", 0, "size=4m"); }});
  const std::string id = submit("trap 'echo kept; exit' TERM; sleep 999 & wait");
  await_log("started");
  ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
  const std::string filler = "/proc/" + std::to_string(server().pid()) + "/cwd/state/filler";
  outside("cat /dev/zero >" + filler);
  EXPECT_THAT(submit("true"), HasSubstr("disk is full"));
  Process cancel = start_client({"cancel", id});
  await_log("record_failed");
  ::unlink(filler.c_str());
  EXPECT_EQ(cancel.finish().out, "cancelled\n");
  EXPECT_EQ(wait(id).out(), "kept\n");
}

TEST_P(Recorded, SettlingFilesWithoutAServerIsRecordedToo) {
  const auto keyed = [&](const char* key, Words flags = {}) {
    flags.insert(flags.end(), {"--state", "state", "--as", "team", "--key", key, "--collect", "f"});
    return job("echo x >f", flags);
  };
  const std::string id = keyed("a")["/id"];
  EXPECT_EQ(keyed("a")["/artifacts/0/state"], "quarantined");
  EXPECT_EQ(entomb({"adopt", id, "--state", "state", "--to", "out"}).status, 0);
  EXPECT_EQ(keyed("a")["/artifacts/0/state"], "adopted");
  EXPECT_EQ(entomb({"discard", id, "--state", "state"}).status, 0);
  EXPECT_EQ(keyed("a")["/artifacts/0/state"], "discarded");
  keyed("b", {"--adopt-to", "out"});
  EXPECT_EQ(keyed("b")["/artifacts/0/state"], "adopted");

  Words events;
  const auto trail = Records::open(path("state")).value().audit({.job = id}).value().events;
  for (const AuditEvent& event : trail) events.push_back(event.event);
  EXPECT_THAT(events, testing::IsSupersetOf({"adopted", "discarded"}));
}

TEST_P(Recorded, DamagedRecordsDoNotStopADiscard) {
  Words discard{"discard", "--state", "state"};
  for (const char* key : {"a", "b"})
    discard.push_back(job("echo x >f", {"--state", "state", "--key", key, "--collect", "f"})["/id"]);
  outside("rm -f state/records.db-*; yes | head -c 8192 >state/records.db");
  EXPECT_THAT(entomb(discard).err, HasSubstr("are discarded, but that is not on record"));
  EXPECT_THAT(entomb({"artifacts", "--state", "state"}).out, Not(HasSubstr("quarantined")));
}

TEST_P(Recorded, BatchWithAStateResumes) {
  const std::string lines = request_line("date +%N", R"("key": "a")") +
                            request_line("exec sleep 999", R"("key": "b")") + request_line("echo c", R"("key": "c")");
  EXPECT_THAT(batch(lines).at(0).message(), HasSubstr("explicit --state"));
  for (const int signal : {SIGKILL, SIGINT}) {
    const Words flags{"-j", "1", "--state", "state" + std::to_string(signal)};
    Process first = start({"batch", "batch.jsonl", flags[0], flags[1], flags[2], flags[3]});
    const Document before(first.read_line());
    ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
    first.signal(signal);
    first.finish();
    const auto results = batch(lines, flags);
    json::value again = parse_json(results.at(0)[""]).value();
    EXPECT_EQ(again.as_object().erase("from_records"), 1U);
    EXPECT_EQ(again, parse_json(before[""]).value());
    EXPECT_EQ(results.at(1)["/verdict"], signal == SIGKILL ? "lost" : "cancelled");
    EXPECT_EQ(results.at(2).out(), "c\n");
  }
}

TEST_P(Recorded, DeletedRecordsFailEveryCallThatNeedsThem) {
  for (const std::string file : {"records.db", "records.db-wal"}) {
    serve();
    const std::string id = submit("exec sleep 999");
    await_log("started");
    std::filesystem::remove(path("state/" + file));
    const Line line(path("sock"));
    for (const char* method : {"list", "audit"}) {
      line.call(1, method);
      EXPECT_EQ(line.next()["/error/data/code"], "state_failed");
    }
    line.call(1, "submit", R"({"request": {"argv": ["true"], "key": "k"}})");
    EXPECT_EQ(line.next()["/error/data/code"], "state_failed");
    EXPECT_THAT(client({"cancel", id}).err, HasSubstr("was deleted or replaced"));
    EXPECT_EQ(sleepers(), 0U);
    stop();
    std::filesystem::remove_all(path("state"));
  }
}

TEST_P(Recorded, DiscardOfFilesWithoutARecordIsInTheTrailOnce) {
  const std::string id = job("touch f", {"--state", "state", "--collect", "f"})["/id"];
  serve();
  for (int round = 0; round < 2; ++round) EXPECT_EQ(client({"discard", id}).status, 0);
  const auto events = Document::lines(client({"audit", "--json"}).out);
  ASSERT_THAT(events, SizeIs(1));
  EXPECT_EQ(events[0]["/event"] + events[0]["/job"], "discarded" + id);
}

TEST_P(Recorded, RecordAndStoreAgreeWhenAdoptRacesDiscard) {
  serve();
  const Line line(path("sock"));
  for (int round = 0; round < 40; ++round) {
    line.call(1, "run", R"({"request": {"argv": ["sh", "-c", "echo x >f"], "collect": ["f"]}})");
    const std::string named = R"({"id": ")" + line.next()["/result/id"] + "\"}";
    const Line other(path("sock"));
    line.call(2, round % 2 == 0 ? "adopt" : "discard", named);
    other.call(3, round % 2 == 0 ? "discard" : "adopt", named);
    (void)line.next();
    (void)other.next();
    line.call(4, "observe", named);
    ASSERT_EQ(line.next()["/result/artifacts/0/state"], "discarded");
  }
  EXPECT_THAT(entomb({"artifacts", "--state", "state"}).out, AllOf(HasSubstr("discarded"), Not(HasSubstr("adopted"))));
}

TEST_P(Recorded, FilesComeOutOfAFullDiskAndTheTrailCatchesUp) {
  write("state/.keep", "");
  serve({}, {.prepare = [] { mount_privately("tmpfs", "state", "tmpfs", 0, "size=4m"); }});
  const std::string id = submit("echo one >a; echo two >b", {"--collect", "*"});
  wait(id);
  const std::string filler = "/proc/" + std::to_string(server().pid()) + "/cwd/state/filler";
  outside("cat /dev/zero >" + filler);
  ASSERT_THAT(submit("true"), HasSubstr("disk is full"));
  const Finished adopted = client({"adopt", id, "--to", "out"});
  EXPECT_EQ(adopted.status, 0) << adopted.err;
  EXPECT_EQ(read("out/a") + read("out/b"), "one\ntwo\n");
  EXPECT_EQ(await_log("read")["/job"], id);
  ::unlink(filler.c_str());
  EXPECT_TRUE(eventually([&] { return wait(id)["/artifacts/0/state"] == "adopted"; }));
  EXPECT_TRUE(eventually([&] { return trail({"--job", id}).find("read") != std::string::npos; }));
}

}  // namespace entomb::test
