// A resident init keeps its memory cgroup for the next job, if that job cannot tell the difference.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <set>

#include "core/base/format.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

struct KeptGroup : SystemTest {
  // Each job runs in the folder of its cgroup, and first prints the group's number, which is never given out twice.
  static std::string line(const std::string& script, const std::string& fields = "") {
    return request_line("cd /sys/fs/cgroup; [ ! -d memory ] || cd memory; stat -c %i .\n" + script, fields);
  }
  static std::string group_of(const Document& result) { return result.out().substr(0, result.out().find('\n')); }
  static std::string output_of(const Document& result) { return result.out().substr(result.out().find('\n') + 1); }

  // A few inits take turns, so it takes some rounds until each kind of job has followed each other kind.
  std::vector<Document> run_rounds(const std::string& round, int rounds, Words flags = {}) {
    std::string lines;
    for (int i = 0; i < rounds; ++i) lines += round;
    flags.insert(flags.end(), {"-j", "1"});
    return batch(lines, flags);
  }

  static bool has_kept_a_group(const std::vector<Document>& results) {
    std::set<std::string> groups;
    for (const Document& result : results) groups.insert(group_of(result));
    return groups.size() < results.size();
  }

  static bool can_reset_peak() {
    utsname system{};
    ::uname(&system);
    return std::filesystem::exists("/sys/fs/cgroup/memory") || ::strverscmp(system.release, "6.12") >= 0;
  }

  static int64_t cpu_of(const Document& result) {
    return result.number("/usage/user_ns") + result.number("/usage/system_ns");
  }
};
INSTANTIATE_TEST_SUITE_P(As, KeptGroup, ::testing::Values(ordinary_user), user_name);

TEST_P(KeptGroup, StaysWhereItsPeakCanBeResetUnlessReuseIsOff) {
  EXPECT_EQ(has_kept_a_group(run_rounds(line(""), 10)), can_reset_peak());
  EXPECT_FALSE(has_kept_a_group(run_rounds(line(""), 10, {"--no-reuse"})));
}

TEST_P(KeptGroup, DoesNotTellWhenItsFirstJobLookedAFileUp) {
  std::map<std::string, std::string> first_times;
  for (const Document& result : run_rounds(line("stat -c %y cgroup.clone_children cgroup.type; sleep 0.02"), 10)) {
    const auto [first, is_first] = first_times.try_emplace(group_of(result), output_of(result));
    EXPECT_TRUE(is_first || first->second != output_of(result)) << result;
  }
}

TEST_P(KeptGroup, PeaksAndCpuTimeAreEachJobsOwn) {
  // It prints whether any peak in sight is as high as the heavy job's, and then the CPU time, if that is in sight.
  const std::string look = R"(grep -H . *peak *max_usage* cpu.stat 2>&- | awk -F'[: ]' '
      /^memory.kmem/ && $2 > 4 * 2^20 || /^memory/ && $2 > 32 * 2^20 || /^pids/ && $2 > 12 { large = 1 }
      /usage_usec/ { microseconds = $3 }
      END { print large + 0, microseconds + 0 }')";
  // What waits in a pipe is the kernel's memory, which has a peak of its own on v1.
  const std::string heavy = R"(perl -e 'fork or exit for 1..16;
      for (1..400) { pipe my $in, my $out; syswrite $out, "x" x 16000; push @pipes, $in }
      $held = "x" x (40 << 20); 1 while (times)[0] < 0.25; 1 while wait > 0'; )";
  const auto results = run_rounds(line(heavy + look) + line(look) + line(look), 3);
  EXPECT_EQ(has_kept_a_group(results), can_reset_peak());
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_heavy = i % 3 == 0;
    EXPECT_EQ(results[i].number("/usage/peak_memory_bytes") > 32 << 20, is_heavy) << results[i];
    if (is_heavy) continue;
    EXPECT_THAT(output_of(results[i]), StartsWith("0 ")) << results[i];
    EXPECT_LT(std::stoll(output_of(results[i]).substr(2)) * 1000, cpu_of(results[0])) << results[i];
    EXPECT_LT(cpu_of(results[i]), cpu_of(results[0])) << results[i];
  }
  EXPECT_THAT(output_of(run_rounds(line(heavy + look), 1, {"--no-reuse"}).at(0)), StartsWith("1 "));
}

TEST_P(KeptGroup, EachJobHasItsOwnLimitAndVerdict) {
  const auto filling = [](int mebibytes, int limit, const char* on_limit) {
    return line(formatted("cat memory.max memory.limit_in_bytes 2>&-\n"
                          "dd if=/dev/zero of=/dev/null count=1 bs={}M || (sleep 5; echo survived)",
                          mebibytes),
                formatted(R"("limits": {{"memory": "{}MiB", "on_memory_limit": "{}"}})", limit, on_limit));
  };
  const std::string expected[] = {"exited 0 16777216\n", "exited 0 67108864\n", "memory_limit 33554432\n"};
  const auto results =
      run_rounds(filling(8, 16, "kill_process") + filling(56, 64, "kill_process") + filling(33, 32, "kill"), 5);
  EXPECT_EQ(has_kept_a_group(results), can_reset_peak());
  std::set<std::string> at_their_limit;
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].ending() + " " + output_of(results[i]), expected[i % 3]) << results[i];
    EXPECT_FALSE(at_their_limit.contains(group_of(results[i])));
    if (i % 3 == 2) at_their_limit.insert(group_of(results[i]));
  }
}

// The pages of a mounted file stay charged to the group of the job that first read them.
TEST_P(KeptGroup, IsReplacedIfItStillHoldsMemory) {
  outside("mkdir data; truncate -s 2M data/{0..9}");
  std::string lines;
  for (int i = 0; i < 10; ++i) {
    lines += line(formatted("perl -e 'syscall {}, 0, 2 << 20, {}, {}, 0, 0' </opt/data/{}", SYS_mmap, PROT_READ,
                            MAP_SHARED | MAP_POPULATE, i));
  }
  EXPECT_FALSE(has_kept_a_group(run_rounds(lines, 1, {"--mount", "data:/opt/data"})));
  // The same jobs now find the pages in the cache.
  EXPECT_EQ(has_kept_a_group(run_rounds(lines, 1, {"--mount", "data:/opt/data"})), can_reset_peak());
}

}  // namespace entomb::test
