#include "core/text/text.hpp"

#include <gmock/gmock.h>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/text/glob.hpp"
#include "core/text/terminal_filter.hpp"
#include "core/text/units.hpp"
#include "core/text/words.hpp"

namespace entomb {
namespace {

using namespace std::chrono_literals;

TEST(Units, Durations) {
  for (const auto& [text, value] : {std::pair<const char*, Duration>{"500ms", 500ms},
                                    {"1.5s", 1500ms},
                                    {"2m", 2min},
                                    {"1h", 1h},
                                    {"0.1", 100ms},
                                    {" 3 s ", 3s},
                                    {"0", 0s}}) {
    EXPECT_EQ(parse_duration(text).value(), value) << text;
    EXPECT_EQ(parse_duration(to_string(value)).value(), value);
  }
  for (const char* text : {"", "s", "-1s", "1x", "nan", "inf", "1e99", "1,5s", "1m30s", "0x10"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Units, Sizes) {
  for (const auto& [text, bytes] : {std::pair{"64K", 65536ULL},
                                    {"512m", 512ULL << 20},
                                    {"512 MiB", 512ULL << 20},
                                    {"1.5GB", 1'500'000'000ULL},
                                    {"2Gi", 2ULL << 30},
                                    {"7", 7ULL}}) {
    EXPECT_EQ(parse_size(text).value().bytes, bytes) << text;
    EXPECT_EQ(parse_size(to_string(Size{bytes})).value().bytes, bytes);
  }
  for (const char* text : {"", "-1", "1 000", "1,000", "1Q", "99999999T"}) EXPECT_FALSE(parse_size(text)) << text;
}

TEST(Units, Cores) {
  EXPECT_THAT(parse_cores("3,0-1,1").value(), ::testing::ElementsAre(0, 1, 3));
  for (const char* text : {"", "2-1", "a", "1-", "5000"}) EXPECT_FALSE(parse_cores(text)) << text;
}

TEST(Units, Cpus) {
  for (const char* text : {"0.01", "1.5", "2", "1024"}) EXPECT_EQ(to_string(parse_cpus(text).value()), text);
  for (const char* text : {"", "0", "0.001", "-1", "1,5", "500m", "1025"}) EXPECT_FALSE(parse_cpus(text)) << text;
}

TEST(Text, Base64) {
  for (const std::string bytes : {"", "a", "ab", "abc", "\xff\xfe"}) EXPECT_EQ(from_base64(to_base64(bytes)), bytes);
  EXPECT_EQ(from_base64("YW\r\nJj\n"), "abc");
  EXPECT_EQ(from_base64("QR=="), "A");
  for (const char* text : {"YQ", "Y===", "YQ=a", "YQ==YQ==", "YW*j", "YWJj----"})
    EXPECT_EQ(from_base64(text), std::nullopt) << text;
}

TEST(Text, Sha256) {
  EXPECT_EQ(digest_of("abc"), "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Text, Utf8IsStrict) {
  EXPECT_TRUE(is_utf8("aé€😀"));
  for (const char* text : {"\xff", "\xc0\x80", "\xed\xa0\x80", "\xe2\x80", "\xf4\x90\x80\x80"})
    EXPECT_FALSE(is_utf8(text));
}

TEST(Text, PrintableEscapesWhatATerminalActsOn) {
  EXPECT_EQ(printable("é\n\x1b\xc2\x9b\xff"), "é\\x0a\\x1b\\xc2\\x9b\\xff");
}

TEST(TerminalFilter, GivesTheSameWhereverTheStreamIsSplit) {
  const std::string text = "é\x1b[1;31m€\x1b[K\r\n\x1b[2J\x1b]0;t\a\xc2\x9b\x1b";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    TerminalFilter filter;
    std::string shown = filter.filter(text.substr(0, cut));
    shown += filter.filter(text.substr(cut));
    EXPECT_EQ(shown + filter.finish(), "é\x1b[1;31m€\x1b[K\r\n\\x1b[2J\\x1b]0;t\\x07\\xc2\\x9b\\x1b\x1b[0m") << cut;
  }
}

TEST(Glob, MatchesPathsAndPrunes) {
  using enum Glob::Match;
  const std::tuple<const char*, const char*, Glob::Match> cases[] = {
      {"out/**", "out", deeper},   {"out/**", "out/a/b", yes},
      {"out/**", "src", no},       {"*.xml", "a.xml", yes},
      {"*.xml", "d/a.xml", no},    {"**/*.xml", "a.xml", yes},
      {"**/*.xml", "d/e", deeper}, {"**/*.xml", "d/e/.a.xml", yes},
      {"out", "out/a", yes},       {"./a/?", "a/b", yes},
      {"a/**/b", "a/b", yes},      {"a/**/**/b", "a/x/y/b", yes},
      {"[ab]", "c", no},           {".", "x", yes}};
  for (const auto& [pattern, path, match] : cases)
    EXPECT_EQ(Glob(pattern).match(path_parts(path)), match) << pattern << " " << path;
}

TEST(Words, AreSplitAsAShellSplitsThem) {
  using Split = std::vector<std::string>;
  EXPECT_EQ(split_words(R"(python3 -c 'print("a\n")' "a b"  '' x\ y"z")"),
            (Split{"python3", "-c", R"(print("a\n"))", "a b", "", "x yz"}));
  EXPECT_EQ(split_words("\t$HOME;* \"\\\"\\n'\" \\\n b"), (Split{"$HOME;*", "\"\\n'", "b"}));
  for (const char* unfinished : {"a 'b", "a \"b", "a\\"}) EXPECT_EQ(split_words(unfinished), std::nullopt);
}

}  // namespace
}  // namespace entomb
