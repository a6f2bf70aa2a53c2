// What a client can make the server hold is bounded, and all its calls are still answered.

#include <future>
#include <thread>

#include "sandbox/supervisor/probes/surroundings.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test {

struct Bounded : ServerTest {
  static std::string job_named(const std::string& id, const std::string& more = "") {
    return R"({"id": ")" + id + '"' + more + "}";
  }
  void expect_peak_below(int64_t mebibytes) {
    const std::string status = read_file("/proc/" + std::to_string(server().pid()) + "/status").value();
#ifdef ENTOMB_SANITIZE
    mebibytes += 1024;  // The sanitizer keeps freed memory for a while.
#endif
    EXPECT_LT(std::stoll(surroundings::status_field(status, "VmHWM")), mebibytes << 10);
  }
  const std::string nuls = "head -c 1M /dev/zero; head -c 1M /dev/zero >&2";
};
INSTANTIATE_TEST_SUITE_P(As, Bounded, ::testing::Values(root_user), user_name);

TEST_P(Bounded, ThousandPipelinedCallsForLargeResultsAreAllAnswered) {
  serve();
  const std::string huge = submit(nuls);
  const std::string large = submit("seq 100000");
  const size_t answer_size = wait(large)[""].size();
  EXPECT_EQ(wait(huge).err(), std::string(1 << 20, '\0'));
  std::list<Line> stalled;
  for (const char* method : {"observe", "wait", "cancel", "logs"}) {
    const Line& line = stalled.emplace_back(path("sock"));
    for (int id = 0; id < 1000; ++id) line.call(id, method, job_named(huge));
  }
  const Line reader(path("sock"));
  for (int id = 0; id < 1000; ++id) reader.call(id, "wait", job_named(large));
  EXPECT_GT(reader.skip_lines(1000), 1000 * answer_size);
  EXPECT_EQ(Document(client({"stats", "--json"}).out)["/connections"], "6");
  expect_peak_below(100);
}

TEST_P(Bounded, PipelinedCallsForARunningJobsOutputAreAllAnswered) {
  serve();
  const std::string id = submit(nuls + "; exec sleep 999");
  ASSERT_TRUE(eventually([&] { return client({"logs", id}).err.size() == 1 << 20; }));
  const Line stalled(path("sock"));
  for (int call = 0; call < 1000; ++call) stalled.call(call, "logs", job_named(id));
  const Line waiting(path("sock"));
  for (int call = 0; call < 20; ++call) waiting.call(call, "wait", job_named(id));
  EXPECT_EQ(client({"cancel", id}).out, "cancelled\n");
  EXPECT_GT(waiting.skip_lines(20), 20U * 12 << 20);
  expect_peak_below(100);
}

TEST_P(Bounded, CopiesOfARunningJobsOutputTakeTurns) {
  serve();
  const std::string id = submit("yes | head -c 8M; exec sleep 999", {"--output", "8MiB"});
  ASSERT_TRUE(eventually([&] { return client({"logs", id}).out.size() == 8 << 20; }));
  std::list<Line> stalled;
  for (int count = 0; count < 50; ++count) stalled.emplace_back(path("sock")).call(1, "logs", job_named(id));
  EXPECT_EQ(client(run_words("echo beside")).out, "beside\n");
  for (; !stalled.empty(); stalled.pop_front()) EXPECT_EQ(stalled.front().next()["/method"], "output");
  expect_peak_below(100);
}

TEST_P(Bounded, ClientMayWriteManyCallsBeforeItReadsAny) {
  serve();
  const std::string id = submit("true");
  EXPECT_EQ(wait(id).ending(), "exited 0");
  const Line line(path("sock"));
  for (int call = 0; call < 16'000; ++call) line.call(call, "observe", job_named(id));
  EXPECT_GT(line.skip_lines(16'000), 16'000U * 400);
}

TEST_P(Bounded, HangUpIsNoticedWhileALongMessageWaits) {
  serve();
  std::list<Line> holders;
  for (int count = 0; count < 4; ++count) holders.emplace_back(path("sock")).send(std::string(1 << 20, ' '));
  {
    const Line line(path("sock"));
    line.call(1, "submit", R"({"request": {"argv": ["sleep", "999"]}})");
    (void)line.next();
    line.send(std::string(300 << 10, ' '));
  }
  EXPECT_EQ(await_log("ended")["/detail"], "cancelled");
}

TEST_P(Bounded, ResultWhoseJsonPassesAGigabyteIsRecordedAndSent) {
  serve();
  const std::string id = submit("head -c 180M /dev/zero", {"--output", "256MiB"});
  EXPECT_EQ(await_log("ended")["/detail"], "exited 0");
  const Line line(path("sock"));
  line.call(1, "cancel", job_named(id));
  EXPECT_EQ(client(run_words("echo beside")).out, "beside\n");
  EXPECT_NEAR(static_cast<double>(line.skip_lines(1)), 6.0 * (180 << 20), 2000);
  expect_peak_below(256);
}

TEST_P(Bounded, LongMessagesOfOneUidTakeTurns) {
  serve();
  const std::string message = R"({"jsonrpc": "2.0", "id": 1, "method": "stats")" + std::string(8 << 20, ' ');
  std::atomic<int> read_so_far = 0;
  std::promise<void> gate;
  const std::shared_future<void> opened = gate.get_future();
  std::vector<std::jthread> clients(40);
  for (std::jthread& sender : clients) {
    sender = std::jthread([&] {
      const Line line(path("sock"));
      line.send(message);
      ++read_so_far;
      opened.wait();
      line.send("}\n");
      EXPECT_EQ(line.next()["/result/queued"], "0");
    });
  }
  EXPECT_TRUE(eventually([&] { return read_so_far >= 4; }));
  EXPECT_EQ(client(run_words("echo beside")).out, "beside\n");
  EXPECT_EQ(read_so_far, 4);
  gate.set_value();
  clients.clear();
  expect_peak_below(200);
}

TEST_P(Bounded, NamesInACallAreShort) {
  serve();
  const Line line(path("sock"));
  line.send(R"({"jsonrpc": "2.0", "method": "stats", "id": ")" + std::string(2000, 'x') + "\"}\n");
  EXPECT_EQ(line.next()["/error/data/code"], "invalid_message");
  line.call(1, "wait", job_named(std::string(9000, 'x')));
  EXPECT_EQ(line.next()["/error/data/code"], "invalid_request");
}

TEST_P(Bounded, ListsAndTrailsLongerThanAPieceComeWhole) {
  serve({"-j", "8"});
  const Line line(path("sock"));
  for (int id = 0; id < 350; ++id) {
    line.call(id, "run", R"({"request": {"argv": ["true"], "key": ")" + std::to_string(id) + "\"}}");
  }
  std::jthread log_reader([&] {
    for (int ended = 0; ended < 350; ++ended) await_log("ended");
  });
  (void)line.skip_lines(350);
  for (const int count : {200, 301}) {
    const Document jobs(client({"ps", "--json", "--last", std::to_string(count)}).out);
    EXPECT_EQ(jobs.number("/0/key"), 350 - count);
    EXPECT_EQ(jobs["/" + std::to_string(count - 1) + "/key"] + jobs["/" + std::to_string(count)], "349(absent)");
  }
  const auto events = Document::lines(client({"audit", "--json"}).out);
  ASSERT_THAT(events, SizeIs(3 * 350));
  for (size_t i = 0; i < events.size(); ++i) ASSERT_EQ(events[i].number("/sequence"), i + 1);
}

}  // namespace entomb::test
