#include <sys/resource.h>

#include <csignal>

#include "tests/support/system_test.hpp"

namespace entomb::test {

EVERY_WAY_SUITE(Verdicts);

TEST_P(Verdicts, ExitSignalAndDeadlineDiffer) {
  EXPECT_EQ(Document(entomb({"run", "--json", "--", "python3", "-c", "import os; os.abort()"}).out).ending(),
            "signaled SIGABRT");
  EXPECT_EQ(job("exit 137").ending(), "exited 137");
  EXPECT_EQ(job("kill -9 $$").ending(), "signaled SIGKILL");
  const Document late = job("echo before; sleep 99", {"--wall", "1s"});
  EXPECT_EQ(late.ending(), "wall_limit");
  EXPECT_EQ(late.out(), "before\n");
  EXPECT_GE(late.number("/usage/wall_ns"), 1'000'000'000);
}

TEST_P(Verdicts, FailuresToStartDifferFromExits) {
  const auto results = batch(request_line("exit 125") + R"({"argv": ["no-such-program"]}
{"argv": ["true"], "mounts": [{"from": "/no/such"}]}
{"argv": ["./x"], "inputs": [{"to": "x", "text": "#!/bin/sh\n"}]}
{"argv": ["./x"], "inputs": [{"to": "x", "text": "echo no shell", "executable": true}]}
{"argv": ["true"], "cwd": "missing"}
{"argv": ["true"], "inputs": [{"path": "/no/such"}]}
{"argv": ["true"], "env": {"PATH": "/nowhere"}})");
  Words endings;
  for (const Document& result : results) endings.push_back(result.ending());
  EXPECT_THAT(endings, ElementsAre("exited 125", "start_failed not_found", "refused mount_failed",
                                   "start_failed not_executable", "start_failed not_executable",
                                   "start_failed cwd_failed", "start_failed input_failed", "start_failed not_found"));
}

TEST_P(Verdicts, ChildOverMemoryEndsTheJob) {
  const std::string hog = python("b'x' * (512 << 20)");
  const Document result = job(hog + "; sleep 99", {"--memory", "64MiB"});
  EXPECT_EQ(result.ending(), "memory_limit");
  EXPECT_EQ(result["/limits_hit"], R"(["memory"])");
  EXPECT_NEAR(result.number("/usage/peak_memory_bytes"), 64 << 20, 1 << 20);
  EXPECT_LT(result.number("/usage/wall_ns"), 99'000'000'000);
}

TEST_P(Verdicts, OnlyTheHogDiesOnRequest) {
  const std::string singly = R"("limits": {"memory": "32MiB", "on_memory_limit": "kill_process"})";
  write("big", std::string(64 << 20, 'x'));
  const auto results =
      batch(request_line("tail /dev/zero; exit $?", singly) + request_line("exec tail /dev/zero", singly) +
                request_line("true", singly + R"(, "inputs": [{"path": "big"}])") +
                request_line("tail /dev/zero; sleep 999", R"("limits": {"memory": "32MiB"})"),
            {"-j", "1"});
  Words endings;
  for (const Document& result : results) {
    endings.push_back(result.ending());
    EXPECT_EQ(result["/limits_hit"], R"(["memory"])");
  }
  EXPECT_THAT(endings, ElementsAre("exited 137", "signaled SIGKILL", "memory_limit", "memory_limit"));
}

TEST_P(Verdicts, FilesAndInputsCountAsMemory) {
  EXPECT_EQ(job("head -c 64M /dev/zero >/tmp/f", {"--memory", "32MiB"}).ending(), "memory_limit");
  write("big", std::string(64 << 20, 'x'));
  EXPECT_EQ(job("true", {"--input", "big", "--memory", "32MiB"}).ending(), "memory_limit");
  EXPECT_EQ(job("true", {"--input", "big", "--memory", "128MiB"}).ending(), "exited 0");
}

TEST_P(Verdicts, CpuLimitCoversOrphans) {
  const Document result = job("for i in 1 2 3 4; do (yes >/dev/null &); done; sleep 99", {"--cpu", "1s"});
  EXPECT_EQ(result.ending(), "cpu_limit");
  EXPECT_GT(result.number("/usage/user_ns") + result.number("/usage/system_ns"), 1'000'000'000);
}

// A busy machine only lengthens the wall time. Without the quota, the job would reach its CPU limit in 300 ms at most.
TEST_P(Verdicts, CpusIsSharedByTheWholeTree) {
  const Document result = job("yes >/dev/null & yes >/dev/null", {"--cpu", "300ms", "--cpus", "0.3"});
  EXPECT_EQ(result.ending(), "cpu_limit");
  EXPECT_GT(result.number("/usage/wall_ns"), 700'000'000);
}

TEST_P(Verdicts, UsageCoversChildrenThatNobodyWaitsFor) {
  const Document result = job(python(R"(
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
reader, writer = os.pipe()
if os.fork() == 0:
    held = b'x' * (50 << 20)
    while time.process_time() < 0.5: pass
    os._exit(0)
os.close(writer); os.read(reader, 1)
)"));
  EXPECT_GE(result.number("/usage/user_ns") + result.number("/usage/system_ns"), 500'000'000);
  EXPECT_GE(result.number("/usage/peak_memory_bytes"), 50 << 20);
}

TEST_P(Verdicts, PidsLimitHoldsAndIsReported) {
  const Document result = job("exec " + python(R"(
import os, time
count = 1
try:
    while count < 100:
        if os.fork() == 0: time.sleep(99)
        count += 1
except BlockingIOError: print(count)
)"),
                              {"--pids", "10"});
  EXPECT_EQ(result.out(), "10\n");
  EXPECT_EQ(result["/limits_hit"], R"(["pids"])");
}

TEST_P(Verdicts, OneCapCoversEveryWritableFolder) {
  const Document bytes =
      job("for d in . /tmp /dev/shm ~; do head -c 300K /dev/zero >$d/f && echo ok; done", {"--workspace", "1MiB"});
  EXPECT_EQ(bytes.out(), "ok\nok\nok\n");
  EXPECT_EQ(bytes["/limits_hit"], R"(["workspace"])");
  const Document files = job("touch {1..5} /tmp/{1..9}; ls . /tmp | grep -c '^[0-9]'", {"--files", "10"});
  EXPECT_EQ(files.out(), "10\n");
  EXPECT_EQ(files["/limits_hit"], R"(["files"])");
}

TEST_P(Verdicts, StackLimitIsSet) {
  EXPECT_EQ(job("ulimit -s; ulimit -s 65536 && ulimit -s").out(), "8192\n65536\n");
  EXPECT_EQ(job("ulimit -Hs", {"--stack", "8MiB"}).out(), "8192\n");
  const Launch small_stack{.prepare = [] {
    const rlimit limit{4 << 20, 4 << 20};
    ::setrlimit(RLIMIT_STACK, &limit);
  }};
  EXPECT_EQ(job("ulimit -s", {}, small_stack).out(), "4096\n");
  EXPECT_EQ(job("true", {"--stack", "8MiB"}, small_stack).ending(), "refused control_unavailable");
  EXPECT_EQ(job("ulimit -s", {"--stack", "256M"}).out(), "262144\n");
}

TEST_P(Verdicts, OutputLimitKillsOnlyWhenAsked) {
  EXPECT_EQ(job("yes", {"--output", "1K", "--on-output-limit", "kill"}).ending(), "output_limit");
  EXPECT_EQ(job("printf 12345", {"--output", "4", "--on-output-limit", "kill"}).ending(), "output_limit");
  EXPECT_EQ(job("printf 1234", {"--output", "4", "--on-output-limit", "kill"}).ending(), "exited 0");
}

}  // namespace entomb::test
