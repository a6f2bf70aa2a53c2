#include <sys/un.h>

#include "tests/server/server_test.hpp"

namespace entomb::test {

SERVER_SUITE(Clients, ordinary_user);

// The job's init is held up, so that the output comes before the report of the start.
TEST_P(Clients, SeeAJobThatHasPrintedAsRunning) {
  serve({"-j", "1"});
  ASSERT_TRUE(eventually([&] { return Document(client({"stats", "--json"}).out).number("/ready_sandboxes") == 1; }));
  const pid_t init = server_group().named("entomb-init").at(0);
  ::kill(init, SIGSTOP);
  const std::string id = submit("echo up; exec sleep 999");
  EXPECT_TRUE(eventually([&] { return client({"logs", id}).out == "up\n"; }));
  EXPECT_EQ(Document(client({"show", id}).out)["/state"], "running");
  ::kill(init, SIGCONT);
  EXPECT_EQ(client({"cancel", id}).out, "cancelled\n");
  EXPECT_EQ(trail({"--job", id}), "submitted started cancelled ended");
}

TEST_P(Clients, FollowADetachedJobThroughItsLife) {
  serve({"-j", "1"});
  const std::string id = submit("echo out; echo err >&2; exec sleep 999");
  const std::string queued = submit("exit 3");
  Process follower = start_client({"logs", "-f", id});
  EXPECT_EQ(follower.read_line() + follower.read_error_line(), "outerr");
  EXPECT_EQ(client({"logs", id}).out, "out\n");
  EXPECT_EQ(Document(client({"show", id}).out)["/state"] + Document(client({"show", queued}).out)["/state"],
            "runningqueued");
  EXPECT_THAT(client({"ps"}).out, AllOf(HasSubstr(id + "  running"), HasSubstr("bash -c exit 3")));
  EXPECT_THAT(client({"stats", "--prometheus"}).out,
              AllOf(HasSubstr("\nentomb_queued 1\n"), HasSubstr("\nentomb_events_total{event=\"submitted\"} 2\n")));
  EXPECT_EQ(client({"cancel", id}).out, "cancelled\n");
  EXPECT_EQ(sleepers(), 0U);
  EXPECT_EQ(follower.finish().out, "");
  EXPECT_EQ(client({"wait", queued}).status, 3);
  EXPECT_EQ(client({"cancel", queued}).out, "exited\n");
  const Document shown(client({"show", id}).out);
  EXPECT_EQ(shown["/state"] + " " + shown.ending() + " " + client({"logs", id}).out, "done cancelled out\n");
  EXPECT_EQ(trail({"--job", id}), "submitted started cancelled ended");
  EXPECT_EQ(trail({"--since", "1h", "--job", queued}, "/detail"), "null null exited 3");
  EXPECT_EQ(trail({"--until", "2001-01-01"}), "");
}

TEST_P(Clients, RunAndBatchBehaveAsEmbedded) {
  serve();
  write("in", "file\n");
  Process run = start_client(run_words("cat - in; seq 500000 >&2; exit 4", {"--input", "in", "--stdin", "-"}));
  run.write("piped\n");
  const Finished finished = run.finish();
  EXPECT_EQ(std::to_string(finished.status) + finished.out, "4piped\nfile\n");
  EXPECT_THAT(finished.err, SizeIs(3388895));
  const auto results = batch(request_line("echo a") + "{}\n" + request_line("kill -ABRT $$"), {"--socket", "sock"});
  EXPECT_EQ(results.at(0).out() + results.at(1).ending() + ", " + results.at(2).ending(),
            "a\nrefused invalid_request, signaled SIGABRT");
  EXPECT_THAT(client({"run", "--", "echo", "\xff"}).err, HasSubstr("UTF-8"));
}

TEST_P(Clients, TiedJobEndsWithItsClient) {
  serve();
  for (const int signal : {SIGINT, SIGKILL}) {
    Process run = start_client(run_words("exec sleep 999"));
    ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
    run.signal(signal);
    EXPECT_EQ(run.finish().status, signal == SIGINT ? 130 : -SIGKILL);
    EXPECT_EQ(await_log("ended")["/detail"], "cancelled");
  }
}

TEST_P(Clients, AdoptAndDiscard) {
  serve();
  const std::string id = submit("seq 400000 >big; : >$'\\xff'", {"--collect", "*"});
  wait(id);
  EXPECT_EQ(client({"adopt", id, "--to", "out"}).status, 0);
  EXPECT_EQ(outside("seq 400000 | cmp - out/big && test -f out/$'\\xff'").status, 0);
  EXPECT_EQ(wait(id)["/artifacts/0/state"], "adopted");
  EXPECT_EQ(client(run_words("wc -l <big", {"--from-job", id + ":big"})).out, "400000\n");
  EXPECT_EQ(client({"discard", id}).status, 0);
  EXPECT_THAT(client({"adopt", id, "--to", "again"}).err, HasSubstr("discarded"));
  EXPECT_THAT(trail({"--job", id}), EndsWith("read adopted discarded"));
}

TEST_P(Clients, SigtermDrainsAndASecondOneCancels) {
  serve({"-j", "1"});
  const std::string first = submit("exec sleep 999");
  const std::string second = submit("echo drained");
  const std::string third = submit("exec sleep 999");
  server().signal(SIGTERM);
  await_log("draining");
  EXPECT_THAT(submit("true"), HasSubstr("shutting down"));
  client({"cancel", first});
  EXPECT_EQ(wait(second).out(), "drained\n");
  stop(true);
  EXPECT_FALSE(std::filesystem::exists(path("sock")));
  serve();
  EXPECT_EQ(wait(third).ending(), "cancelled");
}

TEST_P(Clients, SystemdHearsWhenTheServerIsReady) {
  const Fd systemd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path("notify").copy(address.sun_path, sizeof address.sun_path);
  ASSERT_EQ(::bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ::chmod(address.sun_path, 0666);
  serve({}, {.prepare = [&] { ::setenv("NOTIFY_SOCKET", address.sun_path, 1); }});
  std::array<char, 32> heard{};
  ASSERT_GT(::read(systemd.get(), heard.data(), heard.size() - 1), 0);
  EXPECT_STREQ(heard.data(), "READY=1");
}

// The test itself is root, and so must the server be.
SERVER_SUITE(Protocol, root_user);

TEST_P(Protocol, AnswersOutOfOrderAndAfterAHalfClose) {
  serve({"-j", "2"});
  const Line line(path("sock"));
  line.call(1, "run", R"({"request": {"argv": ["sleep", "999"], "key": "slow"}})");
  line.call(2, "run", R"({"request": {"argv": ["echo", "hi"]}, "stream": true})");
  EXPECT_EQ(line.next()["/params/text"], "hi\n");
  const Document quick = line.next();
  EXPECT_EQ(quick["/id"] + quick["/result/stdout/text"], "2hi\n");
  line.send(R"({"jsonrpc": "2.0", "method": "cancel", "params": {"key": "slow"}})");
  line.shut();
  const Document slow = line.next();
  EXPECT_EQ(slow["/id"] + slow["/result/verdict"], "1cancelled");
}

TEST_P(Protocol, BadMessagesGetErrorsAndTheConnectionLives) {
  serve();
  const Line line(path("sock"));
  const std::string head = R"({"jsonrpc": "2.0", "id": "x", "method": )";
  const std::pair<std::string, const char*> cases[] = {
      {"{", "-32700 parse_error"},
      {"[]", "-32600 invalid_message"},
      {R"({"id": 1, "method": "stats"})", "-32600 invalid_message"},
      {head + R"("stat"})", "-32601 unknown_method"},
      {head + R"("submit"})", "-32602 invalid_request"},
      {head + R"("wait", "params": [1]})", "-32602 invalid_request"},
      {head + R"("submit", "params": {"request": {"argv": ["x"], "inputs": [{"path": "relative"}]}}})",
       "-32602 invalid_request"},
      {head + R"("wait", "params": {"id": "nope"}})", "-32000 not_found"},
      {std::string(17 << 20, 'x'), "-32000 too_large"}};
  for (const auto& [text, error] : cases) {
    line.send(text + "\r\n\n");
    const Document answer = line.next();
    EXPECT_EQ(answer["/error/code"] + " " + answer["/error/data/code"], error) << answer;
  }
}

TEST_P(Protocol, QueueAndConnectionsAreBounded) {
  serve({"-j", "1", "--max-queue", "2", "--max-connections", "2"});
  const Line line(path("sock"));
  for (int id = 0; id < 4; ++id) {
    line.call(id, "submit", R"({"request": {"argv": ["sleep", "999"]}})");
    EXPECT_EQ(line.next()["/error/data/code"], id < 3 ? "(absent)" : "queue_full");
  }
  const Line second(path("sock"));
  EXPECT_EQ(Line(path("sock")).next()["/error/data/code"], "too_many_connections");
}

TEST_P(Protocol, StalledClientHarmsNoOther) {
  serve({"-j", "4"});
  const std::string flood = submit("yes", {"--wall", "2s"});
  const Line stalled(path("sock"));
  stalled.call(1, "logs", R"({"follow": true, "id": ")" + flood + "\"}");
  stalled.call(2, "run", R"({"request": {"argv": ["yes"], "key": "k", "limits": {"wall": 2}}, "stream": true})");
  stalled.send("{\"unfinished");
  EXPECT_EQ(client(run_words("echo fine")).out, "fine\n");
  EXPECT_EQ(wait(flood).ending(), "wall_limit");
  const Line other(path("sock"));
  other.call(1, "wait", R"({"key": "k"})");
  const Document held = other.next();
  EXPECT_EQ(held["/result/verdict"], "wall_limit");
  EXPECT_LT(held.number("/result/stdout/bytes"), 4 << 20);
}

}  // namespace entomb::test
