#include "core/base/statistics.hpp"
#include "core/text/text.hpp"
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
  EXPECT_THAT(finished.out, Not(HasSubstr("Median")));
  EXPECT_THAT(read("csv"), HasSubstr("\n\"'=cmd \"\"a,b\"\"\",1,exited,127,"));
}

TEST_P(Measure, WithoutAShellOnlyQuotesCount) {
  EXPECT_EQ(
      entomb({"measure", "--no-shell", "--runs", "1", "test 'a  b' != $HOME;", "python3 -c \"print('x')\""}).status, 0);
  EXPECT_EQ(entomb({"measure", "--no-shell", "no-such-program"}).status, 125);
}

TEST_P(Measure, SetupRunsOnceAndPreparationBeforeEachRun) {
  const Finished shared = entomb({"measure", "-r", "3", "-w", "1", "--json", "-i", "--setup", "echo >>log", "--prepare",
                                  "head -c 40M /dev/zero >f; echo >>log", "exit $(wc -l <log)"});
  const Document report(shared.out);
  EXPECT_EQ(report["/commands/0/runs/0/status"] + report["/commands/0/runs/2/status"], "35") << shared.err;
  EXPECT_LT(std::stod(report["/commands/0/peak_memory_bytes/max"]), 20 << 20);
  EXPECT_EQ(shared.status, 0);

  const Finished fresh = entomb({"measure", "-r", "3", "--stdin", write("in", "x\n"), "-p", "mkdir a", "-p", "mkdir b",
                                 "test -d a -a ! -d b && read x", "test -d b"});
  EXPECT_EQ(fresh.status, 0) << fresh.err;
  EXPECT_THAT(entomb({"measure", "--setup", "echo why >&2; false", "true"}).err, HasSubstr("status 1, 'why'"));
  EXPECT_EQ(entomb({"measure", "-r", "1", "-w", "0", "-i", "--wall", "20ms", "sleep 9"}).status, 1);

  // Only a sandbox whose runs have succeeded changes a cache, and no run meets what the last one started.
  EXPECT_EQ(entomb({"measure", "-r", "1", "--cache", "c:c", "-p", "true", "touch c/bad; false"}).status, 1);
  EXPECT_EQ(entomb({"measure", "-r", "3", "--cache", "c:c", "-s", "touch c/good",
                    "exec 9>lock; flock -n 9 || exit 1; sleep 99 &"})
                .status,
            0);
  EXPECT_EQ(job("ls c", {"--cache", "c:c"}).out(), "good\n");
}

TEST_P(Measure, ParametersMakeEveryCombination) {
  const Finished finished = entomb({"measure", "-r", "1", "-w", "0", "--json", "-L", "word", "{n},b", "-P", "n", "0.1",
                                    "0.3", "-D", "0.1", "-n", "with {word}", "true {word} {n} {other}"});
  const Document report(finished.out);
  EXPECT_EQ(report["/commands/0/command"], "true {n} 0.1 {other}") << finished.err;
  EXPECT_EQ(report["/commands/5/name"] + report["/commands/6"], "with b (n = 0.3)(absent)");
  EXPECT_EQ(report["/commands/5/parameters"], R"({"n":"0.3","word":"b"})");
  EXPECT_THAT(entomb({"measure", "-P", "n", "1", "1000000", "true"}).err, HasSubstr("more than 1000 commands"));
  EXPECT_THAT(entomb({"measure", "-P", "n", "1", "x", "true"}).err, HasSubstr("'x' is no number"));
}

TEST_P(Measure, CommandStaysTextInMarkdownAndSvg) {
  ASSERT_EQ(
      entomb({"measure", "-r", "2", "--export-markdown", "md", "--export-svg", "svg", "true '<b>&|[a](b)'"}).status, 0);
  EXPECT_THAT(read("md"), HasSubstr(R"(| true '\<b\>\&\|\[a\]\(b\)' | )"));
  const Finished parsed = outside(python(R"(import xml.etree.ElementTree as xml
shapes = list(xml.parse('svg').iter())
print([shape.text for shape in shapes if shape.text][-1], sum(shape.tag.endswith('circle') for shape in shapes)))"));
  EXPECT_EQ(parsed.out, "true '<b>&|[a](b)' 2\n") << parsed.err;
}

TEST_P(Measure, ScanIsPlottedAsALineForEachCommand) {
  ASSERT_EQ(entomb({"measure", "-r", "2", "-P", "n", "1", "3", "--export-svg", "svg", ": {n}", "true '<{n}>'"}).status,
            0);
  const Finished parsed = outside(python(R"(import xml.etree.ElementTree as xml
shapes = list(xml.parse('svg').iter())
print(*[shape.text for shape in shapes if shape.tag.endswith('text') and not shape.text.endswith(' ms')], sep='|')
print(len({shape.get('stroke') for shape in shapes if shape.get('d', '').count('L') == 2})))"));
  EXPECT_EQ(parsed.out, "Median wall time against n|1|2|3|n|: {n}|true '<{n}>'\n2\n") << parsed.err;
}

TEST_P(Measure, NameThatXmlForbidsIsSpelledOutInEveryExport) {
  const std::string name = "a\xef\xbf\xbe\xef\xbf\xbf\xed\xa0\x80\x01\n]]>é";
  const std::string shown = R"(a\xef\xbf\xbe\xef\xbf\xbf\xed\xa0\x80\x01\x0a]]>é)";
  ASSERT_EQ(entomb({"measure", "-r", "1", "--command-name", name, "--export-svg", "svg", "--export-csv", "csv",
                    "--export-markdown", "md", "--export-json", "json", "true"})
                .status,
            0);
  const Finished parsed = outside(python(R"(import csv, json, re, xml.etree.ElementTree as xml
print([shape.text for shape in xml.parse('svg').iter() if shape.text][-1])
print(next(csv.DictReader(open('csv')))['command'])
print(json.load(open('json'))['commands'][0]['name'])
print(re.sub(r'\\(.)', r'\1', open('md').readlines()[2].split()[1])))"));
  EXPECT_THAT(split(parsed.out, '\n'), ElementsAre(shown, shown, shown, shown)) << parsed.err;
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
