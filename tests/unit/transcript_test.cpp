#include "core/job/transcript.hpp"

#include <gmock/gmock.h>

#include "core/text/text.hpp"

namespace entomb {
namespace {

using Speaker = Transcript::Speaker;

// The same whether the job's bytes come at once or one by one.
std::string transcript_of(std::string_view said) {
  Transcript at_once(kibibytes(1));
  Transcript one_by_one(kibibytes(1));
  at_once.add(Speaker::job, said);
  for (const char& byte : said) one_by_one.add(Speaker::job, {&byte, 1});
  std::string kept = std::move(at_once).finish().kept;
  EXPECT_EQ(std::move(one_by_one).finish().kept, kept);
  return kept;
}

TEST(Transcript, OnlyALineFeedBeginsALine) {
  EXPECT_EQ(transcript_of("x\r<OK\n"), ">x\\x0d<OK\n");
  // Python's splitlines() ends a line at each of these, and a terminal goes back at the others.
  EXPECT_EQ(transcript_of("\v\f\x1c\x1d\x1e\u0085\u2028\u2029"),
            R"(>\x0b\x0c\x1c\x1d\x1e\xc2\x85\xe2\x80\xa8\xe2\x80\xa9)");
  EXPECT_EQ(transcript_of("\b\x1b[G\x9b"), R"(>\x08\x1b[G\x9b)");
  EXPECT_EQ(transcript_of("1\t\u00e9\r\n\r\r\n2\r"), ">1\t\u00e9\r\n>\\x0d\r\n>2\\x0d");
}

TEST(Transcript, KeepsOnlyWholeLinesWhereverItIsCut) {
  const std::vector<std::string> lines{">job<OK", "<OK, or not", ">job<OK", "<OK, or not", ">job<OK"};
  for (uint64_t limit = 0; limit < 48; ++limit) {
    Transcript transcript(Size{limit});
    for (const std::string& line : lines) transcript.add(static_cast<Speaker>(line[0]), line.substr(1) + "\n");
    const Output output = std::move(transcript).finish();
    for (const std::string& part : {output.kept.substr(0, output.head), output.kept.substr(output.head)})
      EXPECT_THAT(split(part, '\n'), ::testing::IsSubsetOf(lines)) << limit;
    if (limit >= 18) {
      EXPECT_THAT(output.kept, ::testing::AllOf(::testing::StartsWith(lines[0]), ::testing::EndsWith(">job<OK\n")));
    }
  }
}

}  // namespace
}  // namespace entomb
