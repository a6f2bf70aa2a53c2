#include <csignal>
#include <thread>

#include "tests/support/system_test.hpp"

namespace entomb::test {

SYSTEM_SUITE(Ending);

TEST_P(Ending, DaemonDiesWithTheCommandBeforeTheResult) {
  Process supervisor = start({"batch", "-"});
  supervisor.write(request_line("setsid sleep 999 & until grep -qx sleep /proc/$!/comm; do :; done; echo done"));
  EXPECT_EQ(Document(supervisor.read_line()).out(), "done\n");
  EXPECT_THAT(cgroup().named("sleep"), IsEmpty());
  EXPECT_EQ(supervisor.finish().status, 0);
}

// The visitor stands for a process that the kernel still counts after it has been reaped.
TEST_P(Ending, GroupThatIsBusyWhenItsJobEndsIsRemovedLater) {
  Process supervisor = start({"batch", "-"});
  supervisor.write(request_line("exec sleep 999", R"("limits": {"cpus": 1})"));
  ASSERT_TRUE(eventually([&] { return cgroup().named("sleep").size() == 1; }));
  const pid_t command = cgroup().named("sleep")[0];
  Words groups = cgroup().job_groups();
  std::erase_if(groups, [&](const std::string& group) {
    return read_file(group + "/cgroup.procs").value() != std::to_string(command) + "\n";
  });
  ASSERT_THAT(groups, Not(IsEmpty()));
  Process visitor({"/bin/cat"}, [] {});
  ASSERT_TRUE(write_all(open_at(AT_FDCWD, groups[0] + "/cgroup.procs", O_WRONLY).value().get(),
                        std::to_string(visitor.pid()), ""));
  ::kill(command, SIGKILL);
  supervisor.read_line();
  // The launcher takes its orders in turn, so by the end of these it has tried to remove the group.
  for (const char* share : {"0.5", "0.6"}) {
    supervisor.write(request_line("true", std::string(R"("limits": {"cpus": )") + share + "}"));
    supervisor.read_line();
  }
  EXPECT_TRUE(std::filesystem::exists(groups[0]));
  visitor.finish();
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(groups[0]); }));
  EXPECT_EQ(supervisor.finish().status, 1);
}

TEST_P(Ending, DaemonThatIgnoresSigtermDiesAfterTheGracePeriod) {
  Process supervisor =
      start(run_words("(trap '' TERM; setsid sh -c 'echo up; exec sleep 999' &); sleep 999", {"--grace", "200ms"}));
  ASSERT_EQ(supervisor.read_line(), "up");
  supervisor.signal(SIGINT);
  const Finished finished = supervisor.finish();
  EXPECT_EQ(finished.status, 130);
  EXPECT_EQ(finished.err, "entomb: cancelled\n");
}

TEST_P(Ending, HangUpCancelsUnlessUnderNohup) {
  for (const auto& [disposition, status] : {std::pair{SIG_DFL, 130}, {SIG_IGN, 0}}) {
    Process supervisor = start(run_words("echo up; cat", {"--stdin", "-"}),
                               {.prepare = [disposition] { ::signal(SIGHUP, disposition); }});
    ASSERT_EQ(supervisor.read_line(), "up");
    supervisor.signal(SIGHUP);
    if (status != 0) {
      ASSERT_EQ(supervisor.read_error_line(), "entomb: cancelled");
    }
    EXPECT_EQ(supervisor.finish().status, status);
  }
}

TEST_P(Ending, WholeTreeGetsSigtermAndTimeToCleanUp) {
  Process supervisor = start(run_words(
      R"(setsid bash -c 'trap "sleep .2; echo cleaned; exit" TERM; kill -STOP $$; while :; do :; done' &
         until grep -q 'State:.T' /proc/$!/status; do :; done; echo up; wait)",
      {"--grace", "5m"}));
  ASSERT_EQ(supervisor.read_line(), "up");
  supervisor.signal(SIGTERM);
  EXPECT_EQ(supervisor.finish().out, "cleaned\n");
}

TEST_P(Ending, ForkBombEndsAtItsDeadline) {
  const Document result =
      job("trap '' TERM; b() { b | b & }; b; while :; do :; done", {"--pids", "16", "--wall", "3s", "--grace", "0"});
  EXPECT_THAT(result.ending(), ::testing::AnyOf("wall_limit", "exited 254"));
  EXPECT_THAT(result["/limits_hit"], HasSubstr("pids"));
}

TEST_P(Ending, StoppedSupervisorsJobStillEnds) {
  Process supervisor = start(run_words("exec sleep 999", {"--wall", "2s", "--grace", "0", "--json"}));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  supervisor.signal(SIGSTOP);
  EXPECT_TRUE(eventually([&] { return cgroup().named("sleep").empty(); }));
  supervisor.signal(SIGCONT);
  EXPECT_EQ(Document(supervisor.finish().out).ending(), "wall_limit");
}

TEST_P(Ending, KilledSupervisorLeavesNothing) {
  Process supervisor = start(run_words("trap '' TERM; setsid sleep 999 & echo up; wait"));
  ASSERT_EQ(supervisor.read_line(), "up");
  EXPECT_THAT(cgroup().job_groups(), Not(IsEmpty()));
  supervisor.signal(SIGKILL);
  EXPECT_TRUE(eventually([&] { return cgroup().processes().empty(); }));
  EXPECT_EQ(outside("ls -A").out, "");
}

TEST_P(Ending, SupervisorKilledAsItStartsLeavesNothing) {
  EXPECT_EQ(job("true").ending(), "exited 0");
  TestCgroup& shared = cgroup();
  for (int round = 0; round < 200; ++round) {
    Process supervisor = start({"run", "--", "sleep", "999"}, {.cgroup = &shared});
    std::this_thread::sleep_for(std::chrono::microseconds(round * 100));
    supervisor.signal(SIGKILL);
    supervisor.finish();
    ASSERT_TRUE(eventually([&] { return shared.processes().empty(); })) << round;
  }
  EXPECT_EQ(job("true", {}, {.cgroup = &shared}).ending(), "exited 0");
}

TEST_P(Ending, NextStartSweepsOnlyADeadSupervisorsCgroups) {
  Process dead = start(run_words("echo up; sleep 999"));
  TestCgroup& shared = cgroup();
  ASSERT_EQ(dead.read_line(), "up");
  const size_t groups = shared.job_groups().size();
  EXPECT_EQ(job("true", {}, {.cgroup = &shared}).ending(), "exited 0");
  EXPECT_THAT(shared.job_groups(), SizeIs(groups));

  dead.signal(SIGSTOP);
  ::kill(shared.named("entomb-keeper").at(0), SIGKILL);
  dead.signal(SIGKILL);
  ASSERT_TRUE(eventually([&] { return shared.processes().empty(); }));
  EXPECT_THAT(shared.job_groups(), Not(IsEmpty()));
  EXPECT_EQ(job("true", {}, {.cgroup = &shared}).ending(), "exited 0");
  EXPECT_THAT(shared.job_groups(), IsEmpty());
}

TEST_P(Ending, DeadLauncherIsReplacedAndItsJobIsLost) {
  Process supervisor = start({"batch", "-"});
  for (const char* victim : {"entomb-launcher", "entomb-keeper"}) {
    supervisor.write(request_line("exec sleep 999"));
    ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
    ::kill(cgroup().named(victim).at(0), SIGKILL);
    EXPECT_EQ(Document(supervisor.read_line()).ending(), "lost sandbox_lost") << victim;
    EXPECT_THAT(cgroup().named("sleep"), IsEmpty());
    ASSERT_TRUE(eventually(
        [&] { return cgroup().named("entomb-init").empty() || cgroup().named("entomb-keeper").size() == 1; }));
    supervisor.write(request_line("echo again"));
    EXPECT_EQ(Document(supervisor.read_line()).out(), "again\n") << victim;
  }
  EXPECT_EQ(supervisor.finish().status, 1);
}

TEST_P(Ending, StartedFromAThreadThatExits) {
  std::optional<Process> supervisor;
  std::thread([&] {
    supervisor.emplace(start(run_words("echo up; cat", {"--stdin", "-"})));
    EXPECT_EQ(supervisor->read_line(), "up");
  }).join();
  ASSERT_TRUE(supervisor);
  supervisor->write("still here");
  EXPECT_EQ(supervisor->finish().out, "still here");
}

TEST_P(Ending, HostileTreesGoAway) {
  EXPECT_EQ(job("mkdir -p a/b; touch a/b/f; chmod 0 a/b a").ending(), "exited 0");
  EXPECT_EQ(job(python("import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')")).ending(), "exited 0");
}

}  // namespace entomb::test
