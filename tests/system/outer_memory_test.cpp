#include <csignal>

#include "tests/support/system_test.hpp"

namespace entomb::test {

// A job that is killed for a limit which is not its own is `lost`, and the supervisor outlives it.
SYSTEM_SUITE(OuterMemory);

namespace {

// A sanitized supervisor is far larger than the reserve that a real one gets.
#ifdef ENTOMB_SANITIZE
const std::string cgroup_limit = "2GiB";
#else
const std::string cgroup_limit = "100MiB";
#endif
const std::string kernel_spelling = cgroup_limit.substr(0, cgroup_limit.size() - 2);

const std::string no_longer_first = "echo 0 >/proc/self/oom_score_adj; ";
const std::string fill_the_workspace = "exec head -c 3G /dev/zero >f";
const std::string roomy = R"("limits": {"memory": "4GiB", "workspace": "4GiB"})";

}  // namespace

TEST_P(OuterMemory, JobThatFillsEntombsCgroupIsLostAndTheNextOneRuns) {
  TestCgroup small(user());
  small.limit_memory(kernel_spelling);
  // In pieces, since a small host refuses to map so much at once.
  const std::string touch = "exec " + python("[b'x' * (1 << 24) for _ in range(192)]");
  std::string lines;
  for (const std::string& hog : {touch, no_longer_first + touch, no_longer_first + fill_the_workspace}) {
    lines += request_line(hog, roomy);
  }
  const auto results = batch(lines + request_line("echo fine"), {"-j", "1"}, {.cgroup = &small});
  ASSERT_THAT(results, SizeIs(4));
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(results[i].ending() + results[i]["/limits_hit"], "lost out_of_memory[]") << results[i];
    EXPECT_THAT(results[i].message(), HasSubstr("cgroup is limited to " + cgroup_limit));
  }
  EXPECT_EQ(results[3].out(), "fine\n");
}

TEST_P(OuterMemory, OutputThatEntombsCgroupCouldNotHoldIsRefused) {
  TestCgroup small(user());
  small.limit_memory("1000M");
  EXPECT_THAT(job("true", {"--output", "256MiB"}, {.cgroup = &small}).message(), HasSubstr("exceed the 500MiB"));
  EXPECT_EQ(job("true", {"--output", "250MiB"}, {.cgroup = &small}).ending(), "exited 0");
}

TEST_P(OuterMemory, OnlyTheJobsOwnLimitGivesMemoryLimit) {
  Process supervisor = start({"batch", "-j", "2", "--total-memory", "96MiB", "-"});
  const auto next = [&](const std::string& script, const std::string& limits) {
    supervisor.write(request_line(script, limits));
    return Document(supervisor.read_line());
  };
  // The idle job is the OOM killer's first choice, since the other has stepped back.
  supervisor.write(request_line("exec sleep 999"));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  const std::string hog = "head -c 16M /dev/zero >f; exec tail /dev/zero";
  const std::string own_limit = R"("limits": {"memory": "32MiB"})";
  EXPECT_EQ(next(fill_the_workspace, own_limit).ending(), "memory_limit");
  EXPECT_THAT(cgroup().named("sleep"), SizeIs(1));
  for (const Document& result : {next(no_longer_first + hog, roomy), Document(supervisor.read_line())}) {
    EXPECT_EQ(result.ending(), "lost out_of_memory");
    EXPECT_THAT(result.message(), HasSubstr("96MiB (--total-memory)"));
  }
  EXPECT_EQ(next(fill_the_workspace, own_limit).ending(), "memory_limit");
  supervisor.finish();
}

TEST_P(OuterMemory, TotalThatCannotBeEnforcedRefusesTheJob) {
  const Words flags{"--total-memory", "64MiB", "--waive", "memory,pids"};
  EXPECT_EQ(job("head -c 128M /dev/zero >f", flags).ending(), "lost out_of_memory");
  const Document result = job("true", flags, {.user = ordinary_user, .undelegated = true});
  EXPECT_THAT(result.ending() + result.message(),
              StartsWith("refused control_unavailablecannot enforce --total-memory"));
}

}  // namespace entomb::test
