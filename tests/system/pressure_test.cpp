#include <sys/resource.h>

#include <csignal>

#include "core/base/files.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

ORDINARY_USER_SUITE(Pressure);

namespace {

std::string repeated(const std::string& line, int count) {
  std::string lines;
  while (count-- > 0) lines += line;
  return lines;
}

void expect_all_print(const std::vector<Document>& results, size_t count, const std::string& out) {
  ASSERT_THAT(results, SizeIs(count));
  for (const Document& result : results) ASSERT_EQ(result.ending() + ": " + result.out(), "exited 0: " + out) << result;
}

}  // namespace

TEST_P(Pressure, TenThousandJobsLoseNoByte) {
  expect_all_print(batch(repeated("{\"argv\": [\"printf\", \"x\"]}\n", 10'000), {"-j", "16"}), 10'000, "x");
}

TEST_P(Pressure, JobsQueueUnderALowFdLimit) {
  const Launch few_fds{.prepare = [] {
    const rlimit limit{256, 256};
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }};
  write("in", "x");
  const std::string line = request_line("sleep 1; cat - in", R"("stdin": {"path": "in"}, "inputs": [{"path": "in"}])");
  expect_all_print(batch(repeated(line, 200), {"-j", "200"}, few_fds), 200, "xx");
}

TEST_P(Pressure, StagedScriptsAreNeverBusy) {
  write("run.sh", "#!/bin/sh\necho ran\n", 0755);
  expect_all_print(batch(repeated(R"({"argv": ["./run.sh"], "inputs": [{"path": "run.sh"}]})"
                                  "\n",
                                  500),
                         {"-j", "500"}),
                   500, "ran\n");
}

TEST_P(Pressure, ManyDifferentSandboxesInOneBatch) {
  std::string lines;
  write("d/f", "x");
  for (int i = 0; i < 300; ++i) {
    const std::string to = "/opt/" + std::to_string(i % 50);
    lines += request_line("cat /opt/*/f; nproc", R"("mounts": [{"from": "d", "to": ")" + to + "\"}]");
  }
  expect_all_print(batch(lines, {"-j", "8"}), 300, "x" + outside("nproc").out);
}

TEST_P(Pressure, OutputMemoryLimitsHowManyJobsRun) {
  Process supervisor = start({"batch", "-j", "8", "--output-memory", "4MiB", "-"});
  supervisor.write(repeated(request_line("exec sleep 999"), 2) + request_line("echo third") +
                   request_line("true", R"("limits": {"output": "3MiB"})"));
  EXPECT_THAT(Document(supervisor.read_line()).message(), HasSubstr("--output-memory"));
  ASSERT_TRUE(eventually([&] { return cgroup().named("sleep").size() == 2; }));
  supervisor.signal(SIGINT);
  const auto results = Document::lines(supervisor.finish().out);
  ASSERT_THAT(results, SizeIs(3));
  for (const Document& result : results) EXPECT_EQ(result.ending() + result.out(), "cancelled");
}

TEST_P(Pressure, SandboxesAreBuiltAheadAndTheirCgroupsRemoved) {
  Process supervisor = start({"batch", "-j", "1", "-"});
  ASSERT_TRUE(eventually([&] { return !cgroup().named("entomb-init").empty(); }));
  for (int i = 0; i < 200; ++i) {
    supervisor.write(request_line("true"));
    ASSERT_EQ(Document(supervisor.read_line()).ending(), "exited 0");
  }
  EXPECT_TRUE(eventually([&] { return cgroup().job_groups().size() < 100; }));
  const auto fds =
      list_folder(open_at(AT_FDCWD, "/proc/" + std::to_string(supervisor.pid()) + "/fd", O_RDONLY).value().get());
  EXPECT_LT(fds.value().size(), 60U);
  EXPECT_EQ(supervisor.finish().status, 0);
}

namespace {

// A supervisor holds one for each job whose files it is collecting.
size_t count_mount_namespaces(pid_t process) {
  size_t count = 0;
  for (const auto& fd : std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/fd")) {
    std::error_code closed_by_now;
    count += std::filesystem::read_symlink(fd, closed_by_now).string().starts_with("mnt:") ? 1 : 0;
  }
  return count;
}

}  // namespace

// Matching would take minutes here, far past the test's patience: every pattern is slow on every name.
TEST_P(Pressure, CancelStopsTheWorkOnAJobsFiles) {
  const std::string make_files = "mkdir d; cd d; seq -f %0200g 20000 | xargs touch";
  ASSERT_EQ(outside(make_files).status, 0);
  const std::string patterns = "[" + repeated(R"("**/*?*?*?*?*?x", )", 1023) + R"("x"])";
  Process supervisor = start({"batch", "-j", "3", "--state", "state", "-"});
  // Enough to be still at work when the others are ready, even on a busy machine.
  std::string inputs = R"({"path": "d"})";
  for (int copy = 0; copy < 10; ++copy) inputs += formatted(R"(, {{"path": "d", "to": "{}"}})", copy);
  supervisor.write(request_line("true", R"("inputs": [)" + inputs + R"(], "exclude": )" + patterns) +
                   request_line(make_files + "; exec sleep 999", R"("collect": )" + patterns));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  supervisor.write(request_line(make_files + "; exec tail -f /dev/null", R"("collect": )" + patterns));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("tail").empty(); }));
  const size_t namespaces = count_mount_namespaces(supervisor.pid());
  ::kill(cgroup().named("tail").at(0), SIGTERM);
  ASSERT_TRUE(eventually([&] { return count_mount_namespaces(supervisor.pid()) > namespaces; }));
  supervisor.signal(SIGINT);
  ASSERT_TRUE(eventually([&] { return cgroup().processes().empty(); }));
  std::map<int64_t, std::string> endings;
  for (const Document& result : Document::lines(supervisor.finish().out))
    endings[result.number("/line")] = result.ending();
  EXPECT_EQ(endings[1], "cancelled");
  EXPECT_EQ(endings[2], "cancelled collect_cancelled");
  EXPECT_EQ(endings[3], "signaled SIGTERM collect_cancelled");
}

TEST_P(Pressure, SupervisorWaitsForAThreadWhenJobsHoldEveryPid) {
  TestCgroup group(user());
  Process supervisor = start({"batch", "-j", "2", "--state", "state", "-"}, {.cgroup = &group});
  supervisor.write(request_line("echo x >f; exec sleep 999", R"("collect": ["f"])"));
  ASSERT_TRUE(eventually([&] { return !group.named("sleep").empty(); }));
  group.limit_pids("1");
  ::kill(group.named("sleep").at(0), SIGTERM);
  supervisor.write("{}\n");
  EXPECT_EQ(Document(supervisor.read_line()).ending(), "refused invalid_request");
  ASSERT_TRUE(eventually([&] { return group.named("sleep").empty(); }));
  supervisor.write("{}\n");
  EXPECT_EQ(Document(supervisor.read_line()).ending(), "refused invalid_request");
  group.limit_pids("8000");
  EXPECT_EQ(Document(supervisor.finish().out)["/artifacts/0/size"], "2");
}

}  // namespace entomb::test
