#include "base/markdown.h"

#include <gtest/gtest.h>

namespace headroom {
namespace {

TEST(Markdown, NothingInANameEndsItsCodeOrItsCell) {
  EXPECT_EQ(MarkdownCode("<b>*a*"), "`<b>*a*`");
  EXPECT_EQ(MarkdownCode("`a``"), "``` `a`` ```");
  EXPECT_EQ(MarkdownCode(" a "), "`  a  `");
  EXPECT_EQ(MarkdownCode("é\n\x1B\xFF"), R"(`é\x0a\x1b\xff`)");
  EXPECT_EQ(MarkdownRow({"`a|b`", R"(`c\|d`)"}), "| `a\\|b` | `c\\x5c\\|d` |\n");
}

TEST(Markdown, ASentenceHoldsNoMarkup) {
  EXPECT_EQ(MarkdownText("<1% of [a](b) & *c*"), R"(\<1% of \[a\](b) \& \*c\*)");
}

}  // namespace
}  // namespace headroom
