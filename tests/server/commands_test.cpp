// The commands of an open sandbox: what they share, and what is each one's own.
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

SANDBOX_SUITE(Commands, root_user, ordinary_user);

TEST_P(Commands, ShareFilesAndBackgroundProcessesButNotVerdicts) {
  serve();
  open({"--input", write("src/given", "given\n") + ":src/given", "--env", "A=a", "--cwd", "src"});
  const Document first =
      exec("cat given; echo $A >made; mkfifo go; (read <go; echo late; echo up >go; sleep 999) & exit 3");
  EXPECT_EQ(first.ending(), "exited 3") << "though a child keeps its pipes";
  EXPECT_EQ(first.out(), "given\n");

  const Document second = exec("echo >src/go; cat src/go src/made; echo $A", {"--env", "A=b", "--cwd", "."});
  EXPECT_EQ(second.out(), "up\na\nb\n") << "the child printed after its command's result, and lived";
  EXPECT_EQ(exec("kill -ABRT $$").ending(), "signaled SIGABRT");
  EXPECT_EQ(on_box({"exec", "--", "missing"}).status, 127);
  EXPECT_TRUE(eventually([&] { return sleepers() == 1; }));
  EXPECT_EQ(close().ending(), "exited 0");
  EXPECT_EQ(sleepers(), 0U);
}

TEST_P(Commands, WithALingerWaitForTheEndOfTheirOutputButNoLonger) {
  serve();
  open({"--linger", "1h"});
  EXPECT_EQ(exec("(while [ -d /proc/$$ ]; do :; done; echo late) & echo early; exit 3").out(), "early\nlate\n");
  EXPECT_EQ(exec("sleep 999 >/dev/null 2>&1 &").ending(), "exited 0");
  EXPECT_EQ(exec("mkfifo go; (read <go; echo late; echo lives >go) & exit 3", {"--linger", "10ms"}).ending(),
            "exited 3");
  EXPECT_EQ(exec("echo >go; cat go").out(), "lives\n");

  Process cancelled = start_on_box(exec_words("(while [ -d /proc/$$ ]; do :; done; echo; sleep 999) &"));
  cancelled.read_line();
  cancelled.signal(SIGINT);
  cancelled.finish();
  Process closed = start_on_box(exec_words("(while [ -d /proc/$$ ]; do :; done; echo; sleep 999) & exit 4"));
  closed.read_line();
  EXPECT_EQ(close().ending(), "exited 0");
  EXPECT_EQ(closed.finish().status, 4);
}

TEST_P(Commands, OverlapAndEachHasItsOwnOutputAndUsage) {
  serve({"-j", "1"});
  open();
  exec("mkfifo go");
  Process patient = start_on_box(exec_words("read <go; echo patient", {"--json"}));
  const Document busy = exec("x=$(head -c 20M /dev/zero | tr '\\0' x); echo busy; echo >go");
  const Document waited(patient.finish().out);
  EXPECT_EQ(busy.out() + waited.out(), "busy\npatient\n");
  EXPECT_GT(busy.number("/usage/peak_memory_bytes"), 20 << 20);
  EXPECT_LT(waited.number("/usage/peak_memory_bytes"), 10 << 20);
  EXPECT_EQ(client(run_words("echo job")).out, "job\n") << "an open sandbox holds none of -j";
}

// A busy machine only lengthens the wall time.
TEST_P(Commands, RunWithinTheSandboxsCpus) {
  serve();
  open({"--cpus", "0.2"});
  const Document busy = exec("yes >/dev/null", {"--cpu", "120ms"});
  EXPECT_EQ(busy.ending(), "cpu_limit");
  EXPECT_GT(busy.number("/usage/wall_ns"), 350'000'000);
}

TEST_P(Commands, LimitOrCancelEndsOneTreeAndNothingElse) {
  serve();
  open({"--memory", "64MiB"});
  exec("sleep 999 &");
  ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
  const std::string daemon = "(trap '' TERM; setsid sleep 999 &); ";
  const std::tuple<const char*, Words, const char*> cases[] = {
      {"sleep 999", {"--wall", "1s", "--grace", "10ms"}, "wall_limit"},
      {"while :; do :; done", {"--cpu", "300ms"}, "cpu_limit"},
      {"tail /dev/zero; sleep 999", {}, "memory_limit"},
      {"tail /dev/zero; sleep 999", {"--memory", "16MiB"}, "memory_limit"},
      {"yes", {"--output", "1KiB", "--on-output-limit", "kill", "--grace", "0"}, "output_limit"}};
  for (const auto& [script, flags, verdict] : cases) {
    EXPECT_EQ(exec(daemon + script, flags).ending(), verdict);
    EXPECT_EQ(sleepers(), 1U) << verdict;
  }

  const std::string id = on_box(exec_words(daemon + "sleep 999", {"--detach", "--grace", "0"})).out.substr(0, 20);
  ASSERT_TRUE(eventually([&] { return sleepers() == 3; }));
  client({"cancel", id});
  EXPECT_EQ(sleepers(), 1U);
  EXPECT_EQ(wait(id).ending(), "cancelled");
  EXPECT_EQ(exec("true")["/limits_hit"], "[]");
  EXPECT_EQ(close().ending(), "exited 0");
}

TEST_P(Commands, ForkBombEndsAtItsDeadline) {
  serve();
  open({"--pids", "40"});
  const Document bomb = exec("b() { b | b & }; b; while :; do :; done", {"--wall", "2s", "--grace", "0"});
  EXPECT_EQ(bomb.ending(), "wall_limit");
  EXPECT_THAT(bomb["/limits_hit"], HasSubstr("pids"));
  EXPECT_EQ(exec("exec grep -slx bash /proc/[0-9]*/comm").out(), "");
}

TEST_P(Commands, BackgroundHogDiesAloneAndTheNextResultTellsOfIt) {
  serve();
  open({"--memory", "64MiB"});
  const std::string hogs = "(read <go; tail /dev/zero; tail /dev/zero; echo $? >status; exec sleep 999) &";
  EXPECT_EQ(exec("mkfifo go; sleep 999 & " + hogs).ending(), "exited 0");
  ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
  ASSERT_EQ(on_box({"put", write("note", "")}).status, 0);
  // The FIFO is opened from outside, so that no command is running when memory runs out.
  outside("echo >/proc/" + std::to_string(server_group().named("sleep").at(0)) + "/cwd/go");
  ASSERT_TRUE(eventually([&] { return sleepers() == 2; }));

  const Document next = exec("cat status");
  EXPECT_EQ(next.ending() + " " + next.out(), "exited 0 137\n");
  EXPECT_EQ(next["/limits_hit"], R"(["memory"])");
  EXPECT_THAT(next["/warnings/0"], AllOf(HasSubstr("mkfifo go"), EndsWith("was killed for memory")));
  EXPECT_THAT(next["/warnings"], Not(HasSubstr("\",\""))) << "two kills make one warning";
  EXPECT_EQ(exec("true")["/warnings"], "[]");
  EXPECT_EQ(sleepers(), 2U);
}

TEST_P(Commands, OutliveTheirHogIfTheSandboxSaysSo) {
  serve();
  open({"--memory", "64MiB", "--on-memory-limit", "kill_process"});
  const Document shell = exec("sleep 999 & tail /dev/zero; echo $?");
  EXPECT_EQ(shell.ending() + shell["/limits_hit"] + shell.out(), "exited 0[\"memory\"]137\n");
  EXPECT_EQ(exec("true")["/limits_hit"], "[]") << "the kill is told only once";
  EXPECT_EQ(exec("sleep 999 & tail /dev/zero; wait", {"--on-memory-limit", "kill"}).ending(), "memory_limit");
  EXPECT_EQ(sleepers(), 1U);
}

TEST_P(Commands, OutliveTheKillingOfEveryProcess) {
  serve();
  open();
  for (int round = 0; round < 5; ++round) {
    EXPECT_EQ(exec("until grep -qsx entomb-runner /proc/[0-9]*/comm; do :; done; kill -9 -1").ending(), "exited 0");
    EXPECT_EQ(exec("echo next").out(), "next\n");
  }
}

TEST_P(Commands, AreAsContainedAsAJob) {
  serve();
  open();
  const std::string probe =
      R"(ls /proc/self/fd | xargs; grep -E '^(Cap|NoNewPrivs|Seccomp|Sig[BI]|Umask)' /proc/self/status
      cut -d: -f3 /proc/self/cgroup | tr -d 0-9 | sort -u; cat /proc/self/limits /proc/self/oom_score_adj; env | sort; unshare -U true)";
  const Document command = exec(probe);
  const Document whole = job(probe);
  EXPECT_THAT(command.out(), StartsWith("0 1 2 3\n"));
  EXPECT_EQ(command.out() + command.err(), whole.out() + whole.err());

  // The runner that waits for the next command has open files of cgroups, and a copy of init's memory.
  const Document prying = exec(R"sh(until runner=$(grep -lsx entomb-runner /proc/[0-9]*/comm); do :; done
      until grep -qx 'Seccomp_filters:.*[2-9]' ${runner%comm}status && [ ! -O ${runner%comm}mem ]; do :; done
      { ls ${runner%comm}fd; head -c1 ${runner%comm}mem; } 2>&1 | grep -c 'Permission denied')sh");
  EXPECT_EQ(prying.out(), "2\n") << prying;
}

TEST_P(Commands, StdinStreamsThroughTheServer) {
  serve();
  open();
  for (const Words& words : {Words{"exec", box, "-i", "--", "cat"}, {"run", "-i", "--", "cat"}}) {
    Process talker = start_client(words);
    for (const std::string word : {"one", "two"}) {
      talker.write(word + "\n");
      EXPECT_EQ(talker.read_line(), word);
    }
    EXPECT_EQ(talker.finish().status, 0);
  }
  const std::string exec_i = "$ENTOMB exec --socket sock " + box + " -i -- ";
  EXPECT_EQ(outside("head -c 20M /dev/zero | " + exec_i + "wc -c; yes | " + exec_i + "head -n 1").out, "20971520\ny\n");
  EXPECT_EQ(exec("cat", {"--stdin", write("file", "from a file")}).out(), "from a file");
  EXPECT_EQ(outside(exec_i + "stat -Lc %F /dev/stdin <file").out, "regular file\n");
  EXPECT_EQ(exec("cat").ending(), "exited 0");
}

TEST_P(Commands, SeeTheirOwnMemoryLimit) {
  serve();
  open({"--memory", "64MiB"});
  const std::string limit =
      R"(cd /sys/fs/cgroup; if [ -d memory ]; then cat memory$(sed -n 's/.*:memory://p' /proc/self/cgroup)/memory.limit_in_bytes
      else cat .$(cut -d: -f3 /proc/self/cgroup)/memory.max; fi)";
  EXPECT_EQ(exec(limit, {"--memory", "32MiB"}).out(), "33554432\n");
  EXPECT_EQ(exec(limit, {"--memory", "1GiB"}).out(), "67108864\n");
}

TEST_P(Commands, CannotChangeWhatIsTheSandboxs) {
  serve();
  open();
  const Line line = connect();
  line.call(1, "exec",
            R"({"id": ")" + box + R"(", "request": {"argv": ["true"], "network": {"allow": ["a.test:1"]}}})");
  EXPECT_EQ(line.next().message(), "network.allow: belongs to the sandbox; give it to open");
  line.call(2, "open", R"({"request": {"argv": ["true"]}})");
  EXPECT_EQ(line.next().message(), "argv: belongs to a command; give it to exec");
}

TEST_P(Commands, StoppingTheWaitingRunnerStallsNothing) {
  serve();
  open();
  EXPECT_EQ(exec("until grep -qsx entomb-runner /proc/[0-9]*/comm; do :; done; kill -STOP -1").ending(), "exited 0");
  EXPECT_EQ(exec("echo next").out(), "next\n");
}

TEST_P(Commands, TracerCannotKeepAKilledCommandFromItsResult) {
  serve();
  open();
  exec("mkfifo pid traced");
  on_box(exec_words(python(R"(
import ctypes, time
seize, stop_at_exit = 0x4206, 0x40
assert ctypes.CDLL(None).ptrace(seize, int(open('pid').read()), None, stop_at_exit) == 0
open('traced', 'w').close()
time.sleep(999)
)"),
                    {"--detach"}));
  Process victim = start_on_box(exec_words("exec " + python(R"(
import ctypes, os, time
set_ptracer = 0x59616d61
ctypes.CDLL(None).prctl(set_ptracer, ctypes.c_long(-1))
with open('pid', 'w') as fifo: fifo.write(str(os.getpid()))
open('traced').read()
print(flush=True)
time.sleep(999)
)"),
                                           {"--grace", "0"}));
  victim.read_line();
  victim.signal(SIGINT);
  EXPECT_EQ(victim.finish().status, 130);
  EXPECT_EQ(close().ending(), "exited 0");
}

TEST_P(Commands, PidsCoverTheSandboxAndCancelFreesThem) {
  serve();
  open({"--pids", "2"});
  EXPECT_EQ(exec("until [ -d /proc/$(($$ + 1)) ]; do :; done; /bin/true; exit").ending(), "exited 0") << "as in a job";
  const std::string first = exec("sleep 999 &")["/id"];
  for (int i = 0; i < 3; ++i) on_box({"exec", "--detach", "--", "sleep", "999"});
  EXPECT_THAT(exec("true").message(), HasSubstr("as many processes as its --pids allows"));
  EXPECT_TRUE(eventually([&] { return sleepers() == 3; }));

  client({"cancel", first});
  EXPECT_TRUE(eventually([&] { return exec("true").ending() == "exited 0"; }));
  EXPECT_EQ(sleepers(), 2U);
}

TEST_P(Commands, AreToldWhenItWasTheSandboxThatRanOutOfMemory) {
  serve();
  open({"--memory", "64MiB"});
  exec("head -c 40M /dev/zero >file");
  const Document result = exec("tail /dev/zero");
  EXPECT_EQ(result.ending(), "memory_limit");
  EXPECT_THAT(result["/warnings/0"], StartsWith("the sandbox as a whole ran out of memory"));
}

}  // namespace entomb::test
