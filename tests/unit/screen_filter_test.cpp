#include "core/text/screen_filter.hpp"

#include <gmock/gmock.h>

namespace entomb {
namespace {

std::string byte_by_byte(std::string_view bytes) {
  ScreenFilter filter;
  std::string shown;
  for (const char& byte : bytes) shown += filter.filter({&byte, 1});
  return shown;
}

TEST(ScreenFilter, DrawingPasses) {
  const std::string drawing =
      "\x1b[?1049h\x1b[H\x1b[2J\x1b[38:2::1:2:3mé\r\n\x1b[2;9r\x1bM\x1b(0q\x1b(B\x1b[6 q\x1b[?25l\a";
  EXPECT_EQ(ScreenFilter().filter(drawing), drawing);
  EXPECT_EQ(byte_by_byte(drawing), drawing);
}

TEST(ScreenFilter, WhatReachesBeyondTheScreenIsDroppedWhole) {
  for (const std::string sequence : {
           "\x1b]52;c;aGk=\a",             // The clipboard.
           "\x1b]2;rm -r\x1b\\\x1b[21t",   // A title, and its report.
           "\x1bP$qrm -r\x1b\\",           // Settings, whose report can repeat the question.
           "\x1bPtmux;\x1b\x1b]52;c;a\a",  // tmux passing something on.
           "\x1bkname\x1b\\",              // A window's name.
           "\x1b_Gf=100;AAAA\x1b\\",       // Images, which can name the host's files.
           "\x1b[12;34$p\x1b[?99$p",       // Reports that repeat a number.
           "\x1b[6n\x1b[c\x05\x1bZ",       // Questions whose answers nobody would read, and answerback.
           "\x1b[>4;2m\x1b[>1u",           // Other codes for keys, which would hide Ctrl-].
           "\x1b[5i\x1b[8;1;1t\x1b%@",     // The printer, the window, the encoding.
           "\x1b[1;1;1;1;1T\x1b[?1001h",   // Tracking that waits for an answer.
       }) {
    EXPECT_EQ(ScreenFilter().filter("<" + sequence + ">"), "<>");
    EXPECT_EQ(byte_by_byte("<" + sequence + ">"), "<>");
  }
  EXPECT_EQ(ScreenFilter().filter("\x1b[?1001;25h\x1b[" + std::string(9999, '1') + "m"), "\x1b[?25h");
  EXPECT_EQ(ScreenFilter().filter("\xc2\x9d\x9b"), R"(\xc2\x9d\x9b)");
}

TEST(ScreenFilter, QuestionsWithNumbersForAnswersPassWhileTheyAreAllowed) {
  int allowed = 4;
  ScreenFilter filter([&] { return allowed-- > 0; });
  EXPECT_EQ(filter.filter("\x1b[21t\x1b]52;c;?\a\x1b[>q\x1b[?99$p\x1b[?62n\x1b[1;1;1;1;9;9*y\x05"), "");
  (void)filter.finish();
  EXPECT_EQ(filter.filter("\x1b[6n\x1b[5n\x1b[c\x1b[>c\x1b[6n"), "\x1b[6n\x1b[5n\x1b[c\x1b[>c");
}

TEST(ScreenFilter, FinishingUndoesOnlyWhatWasDone) {
  ScreenFilter filter;
  (void)filter.filter("plain\x1b]0;unfinished");
  EXPECT_EQ(filter.finish(), "");
  (void)filter.filter("\x1b[?1049h\x1b[?1049l");
  EXPECT_EQ(filter.finish(), ScreenFilter::mode_reset);
  (void)filter.filter("\x1b[?1049h");
  EXPECT_THAT(filter.finish(), ::testing::StartsWith("\x1b[?1049l"));
}

}  // namespace
}  // namespace entomb
