#include "core/job/capture.hpp"

#include <gtest/gtest.h>

namespace entomb {
namespace {

Output capture(std::string_view text, uint64_t limit, size_t piece) {
  Capture capture(Size{limit});
  for (size_t at = 0; at < text.size(); at += piece) capture.add(text.substr(at, piece));
  return std::move(capture).finish();
}

TEST(Capture, KeepsHeadAndTailWhateverThePieces) {
  const std::string text = "abcdefghijklmnopqrstuvwxyz";
  for (size_t limit = 0; limit < 30; ++limit) {
    const std::string expected =
        limit >= text.size() ? text : text.substr(0, limit - limit / 2) + text.substr(text.size() - limit / 2);
    for (size_t piece = 1; piece < 30; ++piece) {
      const Output output = capture(text, limit, piece);
      ASSERT_EQ(output.kept, expected) << limit << " " << piece;
      ASSERT_EQ(output.dropped(), text.size() - expected.size());
    }
  }
}

TEST(Capture, CutsTextOnCharacterBoundariesButLeavesOtherBytes) {
  const Output text = capture("€€€€€€", 10, 4);
  EXPECT_EQ(text.kept, "€€");
  EXPECT_EQ(text.head, 3U);
  EXPECT_EQ(text.dropped(), 12U);
  EXPECT_EQ(capture(std::string(20, '\x80'), 10, 4).kept.size(), 10U);
  EXPECT_EQ(capture("abc\xff\xff"
                    "0123456789",
                    10, 4)
                .kept,
            "abc\xff\xff"
            "56789");
}

}  // namespace
}  // namespace entomb
