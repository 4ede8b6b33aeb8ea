#include "base/escape_codes.h"

#include <gtest/gtest.h>

namespace headroom {
namespace {

TEST(StripEscapeCodes, RemovesSequencesAndLoneEscapes) {
  EXPECT_EQ(StripEscapeCodes("\x1B[1;31merror:\x1B[0m\x1B[K x"), "error: x");
  EXPECT_EQ(StripEscapeCodes("a\x1B(b\x1B"), "a(b");
  EXPECT_EQ(StripEscapeCodes("cut\x1B[12;"), "cut");
}

TEST(ElideMiddle, FillsTheWidthExactly) {
  EXPECT_EQ(ElideMiddle("0123456789", 10), "0123456789");
  EXPECT_EQ(ElideMiddle("0123456789", 9), "012...789");
  EXPECT_EQ(ElideMiddle("0123456789", 8), "01...789");
  EXPECT_EQ(ElideMiddle("0123456789", 4), "...9");
  EXPECT_EQ(ElideMiddle("0123456789", 2), "..");
  EXPECT_EQ(ElideMiddle("0123456789", 0), "");
}

TEST(ElideMiddle, KeepsEveryColour) {
  EXPECT_EQ(ElideMiddle("\x1B[31m01234\x1B[0m", 5), "\x1B[31m01234\x1B[0m");
  EXPECT_EQ(ElideMiddle("0\x1B[1m1234\x1B[32m56789\x1B[0m", 7), "0\x1B[1m1...\x1B[32m89\x1B[0m");
}

}  // namespace
}  // namespace headroom
