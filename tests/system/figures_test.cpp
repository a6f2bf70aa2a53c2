#include "core/store/database.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

ORDINARY_USER_SUITE(Figures);

TEST_P(Figures, LargestProcessLeavesOutFilesAndOtherProcesses) {
  const Document result = job("head -c 100M /dev/zero >file; " + python("held = b'x' * (40 << 20)"));
  EXPECT_GT(result.number("/usage/max_rss_bytes"), 40 << 20);
  EXPECT_LT(result.number("/usage/max_rss_bytes"), 70 << 20);
  EXPECT_GT(result.number("/usage/peak_memory_bytes"), 140 << 20);
}

TEST_P(Figures, StartAndEndAreByTheWallClock) {
  const int64_t before = wall_time_ns();
  const Document result = job("true");
  EXPECT_LT(before, result.number("/started_ns"));
  EXPECT_EQ(result.number("/ended_ns") - result.number("/started_ns"), result.number("/usage/wall_ns"));
  EXPECT_LT(result.number("/ended_ns"), wall_time_ns());
  EXPECT_EQ(job("true", {"--mount", "absent"})["/started_ns"], "(absent)");
}

TEST_P(Figures, DiscardedOutputIsNotCounted) {
  const Document result = job("echo lost; readlink /proc/$$/fd/1 >&2; exit 3", {"--discard", "stdout"});
  EXPECT_EQ(result.ending() + " " + result["/stdout/bytes"] + " " + result.err(), "exited 3 0 /dev/null\n");
  EXPECT_EQ(job("echo kept; echo lost >&2", {"--discard", "stderr"})["/stderr/bytes"], "0");
  EXPECT_THAT(job("true", {"--discard", "out"}).message(), HasSubstr("takes only stdout and stderr"));
}

TEST_P(Figures, ColdFilesAreFlaggedAndPreloadedOnesAreNotCharged) {
  outside("mkdir data; head -c 64M /dev/urandom >data/set; sync data/set");
  const auto cold_flags = [&](Words flags) {
    outside("dd if=data/set iflag=nocache count=0");
    flags.insert(flags.end(), {"--mount", "data:data", "--memory", "32MiB"});
    return flags;
  };
  const auto read_cold = [&](Words flags) { return job("cat data/set >/dev/null", cold_flags(std::move(flags))); };
  const Document cold = read_cold({});
  EXPECT_EQ(cold.ending() + cold["/limits_hit"], R"(exited 0["reclaim"])");
  EXPECT_THAT(cold["/warnings/0"], HasSubstr("preload"));
  const Finished failed = entomb(run_words("cat data/set >/dev/null; exit 1", cold_flags({})));
  EXPECT_THAT(failed.err, AllOf(HasSubstr("preload"), Not(HasSubstr("--reclaim"))));
  const Document preloaded = read_cold({"--preload", "data"});
  EXPECT_EQ(preloaded.ending() + preloaded["/limits_hit"], "exited 0[]");
  EXPECT_LT(preloaded.number("/usage/peak_memory_bytes"), 16 << 20);
  EXPECT_THAT(job("true", {"--preload", "/dev/zero"}).message(), HasSubstr("neither a file nor a folder"));
}

}  // namespace entomb::test
