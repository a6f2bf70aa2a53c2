#include "core/base/statistics.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

ORDINARY_USER_SUITE(Measure);

TEST_P(Measure, ComparesWholeTreesInFreshSandboxes) {
  const Finished finished = entomb({"measure", "--runs", "5", "--cores", "0", "--export-json", "json", "--export-csv",
                                    "csv", "mkdir once && test $(nproc) = 1", "(head -c 40M /dev/zero >f & wait)"});
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_THAT(finished.out, AllOf(HasSubstr("x the first (95%: "), HasSubstr("of 5 runs each")));
  const Document report(read("json"));
  EXPECT_GT(std::stod(report["/commands/1/peak_memory_bytes/median"]), 40 << 20);
  EXPECT_GT(std::stod(report["/commands/1/peak_memory_bytes/ratio_interval/0"]), 5);
  EXPECT_EQ(report["/commands/0/runs/4/verdict"] + report["/commands/0/runs/5"], "exited(absent)");
  EXPECT_EQ(std::ranges::count(read("csv"), '\n'), 11);
}

TEST_P(Measure, WarnsOfFailedRunsAndKeepsCommandsAsText) {
  const Finished finished = entomb({"measure", "--runs", "2", "--export-csv", "csv", "=cmd \"a,b\""});
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.err, AllOf(HasSubstr("2 of 2 runs failed"), HasSubstr("not found")));
  EXPECT_THAT(read("csv"), HasSubstr("\n\"'=cmd \"\"a,b\"\"\",1,exited,127,"));
}

TEST_P(Measure, WithoutAShellOnlyQuotesCount) {
  EXPECT_EQ(
      entomb({"measure", "--no-shell", "--runs", "1", "test 'a  b' != $HOME;", "python3 -c \"print('x')\""}).status, 0);
  EXPECT_EQ(entomb({"measure", "--no-shell", "no-such-program"}).status, 125);
}

TEST(Statistics, MedianSpreadAndRatio) {
  const Spread spread = spread_of({10, 11, 9, 12, 8, 500});
  EXPECT_EQ(spread.median, 10.5);
  EXPECT_EQ(spread.deviation, 1.5);
  EXPECT_EQ(spread.outliers, 1U);
  const Ratio ratio = ratio_of({19, 20, 21, 20, 22, 18, 20}, {10, 9, 11, 10, 10, 10, 10});
  EXPECT_EQ(ratio.estimate, 2);
  EXPECT_NEAR(ratio.low, 1.9, 0.05);
  EXPECT_NEAR(ratio.high, 2.1, 0.05);
}

}  // namespace entomb::test
