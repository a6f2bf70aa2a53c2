#include <csignal>

#include "tests/support/system_test.hpp"

namespace entomb::test {

SYSTEM_SUITE(Streams);

TEST_P(Streams, LargeStdinNeverDeadlocks) {
  const std::string text(10 << 20, 'x');
  write("in", text);
  std::string lines;
  for (const std::string& source : {std::string(R"({"path": "in"})"), R"({"text": ")" + text + "\"}"}) {
    lines += request_line("true", R"("stdin": )" + source) + request_line("cat", R"("stdin": )" + source) +
             request_line("yes", R"("limits": {"wall": "1s"}, "stdin": )" + source);
  }
  const auto results = batch(lines);
  ASSERT_THAT(results, SizeIs(6));
  for (const size_t first : {0, 3}) {
    EXPECT_EQ(results[first].ending(), "exited 0");
    EXPECT_EQ(results[first + 1].number("/stdout/bytes"), 10 << 20);
    EXPECT_EQ(results[first + 2].ending(), "wall_limit");
  }
}

TEST_P(Streams, StdinIsEmptyUnlessGivenAndNeverTheHostsFile) {
  Process supervisor = start(run_words("cat; echo end"));
  EXPECT_EQ(supervisor.read_line(), "end");
  supervisor.finish();
  job("echo changed >/proc/self/fd/0", {"--stdin", write("in", "original", 0666)});
  EXPECT_EQ(read("in"), "original");
  EXPECT_EQ(job("cat", {"--stdin", "."}).ending(), "start_failed input_failed");
  EXPECT_EQ(outside("exec $ENTOMB run --stdin - -- cat <<<piped").out, "piped\n");
}

TEST_P(Streams, HeadAndTailAreKept) {
  const Document result = job("seq 1000000; echo FAILED; exit 3", {"--output", "64KiB"});
  EXPECT_EQ(result.ending(), "exited 3");
  EXPECT_THAT(result.out(), AllOf(StartsWith("1\n2\n"), EndsWith("1000000\nFAILED\n"), SizeIs(65536)));
  EXPECT_EQ(result.number("/stdout/bytes"), 6888903);
  EXPECT_EQ(result.number("/stdout/dropped"), 6888903 - 65536);
  EXPECT_EQ(result.number("/stdout/head"), 32768);
}

TEST_P(Streams, BytesThatAreNotTextStayExact) {
  const std::string script = R"(printf '\377\0\342\200')";
  EXPECT_EQ(job(script)["/stdout"], R"({"base64":"/wDigA==","bytes":4,"dropped":0})");
  EXPECT_EQ(entomb(run_words(script)).out, std::string("\377\0\342\200", 4));
}

TEST_P(Streams, RunStreamsEverythingUnlessLimited) {
  EXPECT_THAT(entomb(run_words("seq 1000000")).out, SizeIs(6888896));
  const Finished limited = entomb(run_words("printf abcdefghijklmnopqrstuvwxyz", {"--output", "10"}));
  EXPECT_EQ(limited.out, "abcdevwxyz");
  EXPECT_EQ(limited.err, "entomb: dropped 16 bytes of stdout (--output 10B)\n");
  EXPECT_EQ(entomb(run_words("printf abcdefgh", {"--output", "10"})).out, "abcdefgh");
}

TEST_P(Streams, ReaderThatLeavesGivesSigpipe) {
  Process supervisor = start({"run", "--", "yes"});
  EXPECT_EQ(supervisor.read_line(), "y");
  supervisor.close_stdout();
  EXPECT_EQ(supervisor.finish().status, 128 + SIGPIPE);
}

TEST_P(Streams, FullDiskIsAnError) {
  const Finished finished = outside("exec $ENTOMB run -- echo hi >/dev/full");
  EXPECT_EQ(finished.status, 125);
  EXPECT_THAT(finished.err, HasSubstr("No space left"));
}

TEST_P(Streams, StalledReaderOfRunHoldsTheJobButNotItsDeadline) {
  Process supervisor = start({"run", "--wall", "1s", "--result", "result", "--", "yes"});
  ASSERT_TRUE(eventually([&] { return read("result").ends_with("}\n"); }));
  const Document result(read("result"));
  EXPECT_EQ(result.ending(), "wall_limit");
  EXPECT_LT(result.number("/stdout/bytes"), 4 << 20);
  EXPECT_THAT(supervisor.finish().out, SizeIs(result.number("/stdout/bytes")));
}

TEST_P(Streams, StalledReaderOfBatchHoldsTheQueueButNoDeadline) {
  std::string lines = request_line("exec sleep 999", R"("limits": {"wall": "2s"})");
  for (int i = 0; i < 100; ++i) lines += request_line("yes | head -c 500000");
  Process supervisor = start({"batch", "-j", "2", write("jobs", lines)});
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  ASSERT_TRUE(eventually([&] { return cgroup().named("sleep").empty(); }));
  supervisor.signal(SIGINT);
  std::map<std::string, int> endings;
  for (const Document& result : Document::lines(supervisor.finish().out)) ++endings[result.ending()];
  EXPECT_EQ(endings["wall_limit"], 1);
  EXPECT_GT(endings["cancelled"], 50);
  EXPECT_EQ(endings["cancelled"] + endings["exited 0"], 100);
}

TEST_P(Streams, TerminalGetsColoursButNoOtherControls) {
  const std::string host = python(R"(
import os, pty, sys
pty.spawn([os.environ['ENTOMB'], 'run', '--waive', 'memory,pids', '--', 'printf', r'\033[31mred\033]52;c;eA==\007\033[6n'])
)");
  EXPECT_EQ(outside("exec " + host).out, "\x1b[31mred\\x1b]52;c;eA==\\x07\\x1b[6n\x1b[0m");
}

}  // namespace entomb::test
