#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"

namespace entomb::test {

struct Activities : WithImages<ServerTest> {
  // The job as `show` has it, once it is so.
  Document once(const std::string& id, const std::function<bool(const Document&)>& is_so) {
    Document shown("{}");
    EXPECT_TRUE(eventually([&] { return is_so(shown = Document(client({"show", id}).out)); })) << shown;
    return shown;
  }
  Document at_step(const std::string& id, const std::string& step) {
    return once(id, [&](const Document& job) { return job["/step"] == step; });
  }
  Document after_output(const std::string& id) {
    once(id, [](const Document& job) { return std::isdigit(job["/last_output_ns"][0]) != 0; });
    return Document(client({"show", id}).out);
  }

  static constexpr int64_t mebibyte = 1 << 20;
};
INSTANTIATE_TEST_SUITE_P(As, Activities, ::testing::Values(ordinary_user), user_name);

TEST_P(Activities, FiguresAreTheJobsOwnAndAgreeWithItsResult) {
  serve({"-j", "1"});
  // These two leave a cgroup whose counters have run.
  for (int i = 0; i < 2; ++i) wait(submit("for ((i = 0; i < 200000; ++i)); do :; done"));
  const std::string id = submit("head -c 8M /dev/zero >f; echo written; exec sleep 999");
  const std::string behind = submit("true");
  const Document job = after_output(id);
  EXPECT_EQ(job["/state"] + " " + job["/step"], "running run");
  EXPECT_EQ(job.number("/disk_bytes") / mebibyte, 8);
  EXPECT_GE(job.number("/memory_bytes"), 8 * mebibyte);
  EXPECT_GT(job.number("/age_ns"), job.number("/wall_ns"));
  const Document waiting(client({"show", behind}).out);
  EXPECT_EQ(waiting["/state"] + " " + waiting["/step"] + " " + waiting["/cpu_ns"], "queued queued null");

  const Document result(client({"cancel", "--json", id}).out);
  EXPECT_GT(job.number("/cpu_ns"), 0);
  EXPECT_LE(job.number("/cpu_ns"), result.number("/usage/user_ns") + result.number("/usage/system_ns"));
  EXPECT_LE(job.number("/memory_bytes"), result.number("/usage/peak_memory_bytes"));
  EXPECT_THAT(job.number("/last_output_ns"),
              AllOf(::testing::Gt(result.number("/started_ns")), ::testing::Lt(result.number("/ended_ns"))));
}

TEST_P(Activities, JobThatHangsInItsCheckoutSaysSo) {
  Process silent = start_program({"/usr/bin/python3", "-c", R"(import socket, sys
server = socket.create_server(('127.0.0.1', 0)); print(server.getsockname()[1], flush=True); sys.stdin.read())"},
                                 {});
  const std::string url = "https://127.0.0.1:" + silent.read_line() + "/app";
  serve();
  const std::string id = submit("true", {"--repo", url});
  EXPECT_EQ(at_step(id, "checkout")["/state"], "running");
  EXPECT_THAT(client({"ps"}).out, ::testing::ContainsRegex("running +checkout"));
  EXPECT_THAT(client({"ps", "--status", "queued"}).out, Not(HasSubstr(id)));
  EXPECT_EQ(client({"cancel", id}).out, "cancelled\n");
  silent.finish();
}

TEST_P(Activities, OpenSandboxIncludesItsCommandsAndIsReachedByItsKey) {
  serve();
  const std::string box(trim(client({"open", "--key", "box", "--disk", "64MiB"}).out));
  EXPECT_EQ(at_step("box", "open")["/last_output_ns"], "null");
  EXPECT_EQ(client({"put", box.substr(0, 6), write("given", "text\n")}).err, "");
  EXPECT_EQ(client({"exec", "box", "--", "cat", "given"}).out + client({"get", "box", "given"}).out, "text\ntext\n");
  const std::string command(trim(
      client({"exec", "--detach", "box", "--", "sh", "-c", "head -c 8M /dev/zero >f; echo; while :; do :; done"}).out));
  const Document first = after_output(command);
  EXPECT_EQ(first["/sandbox"] + " " + first["/disk_bytes"], box + " null");
  const Document later =
      once(command, [&](const Document& now) { return now.number("/cpu_ns") > first.number("/cpu_ns"); });
  const Document whole = once(box, [](const Document& now) { return now.number("/disk_bytes") >= 8 * mebibyte; });
  EXPECT_GT(whole.number("/cpu_ns"), later.number("/cpu_ns"));
  EXPECT_NE(whole["/last_output_ns"], "null");
  EXPECT_THAT(client({"top", "--interval", "100ms"}).out,
              ::testing::ContainsRegex(command.substr(0, 8) + " +run .*% .*ago .*\\(in " + box.substr(0, 8)));
  EXPECT_EQ(client({"close", "box"}).status, 0);
}

TEST_P(Activities, StoppedInitDelaysNoAnswer) {
  serve();
  const std::string id = submit("echo; exec sleep 999");
  after_output(id);
  const auto signal_inits = [&](int signal) {
    for (const pid_t init : server_group().named("entomb-init")) ::kill(init, signal);
  };
  signal_inits(SIGSTOP);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Document(client({"show", id}).out)["/step"], "run");
  signal_inits(SIGCONT);
  EXPECT_EQ(client({"cancel", id}).out, "cancelled\n");
}

TEST_P(Activities, LongQueueIsListedWholeAndOnlyToItsPrincipal) {
  serve({"-j", "1"});
  const Line line = connect();
  constexpr int count = 250;
  for (int i = 0; i < count; ++i) line.call(i, "submit", R"({"as": "a", "request": {"argv": ["sleep", "999"]}})");
  ASSERT_GT(line.skip_lines(count), 0U);
  line.call(0, "activity", R"({"as": "a"})");
  const Document listed = line.next();
  EXPECT_EQ(listed["/result/249/step"] + " " + listed["/result/250"], "queued (absent)");
  line.call(0, "activity", R"({"as": "b"})");
  EXPECT_EQ(line.next()["/result"], "[]");
  line.call(0, "activity", R"({"as": "b", "id": ")" + listed["/result/0/id"] + "\"}");
  EXPECT_EQ(line.next()["/result"], "[]");
}

}  // namespace entomb::test
