#include "reports/comparison.h"

#include <gtest/gtest.h>

namespace headroom {
namespace {

// Whether a job that took `now` passes `limit` on growth, against a profile's `line`.
bool PassesAgainst(std::string_view line, const JobRecord& now, std::string_view limit,
                   const std::string& name = "src/a.o") {
  const Result<Profile> earlier = Profile::Parse(line, "p");
  return Compare({{name, name, now, now.peak}}, &*earlier, {.growth = *ParseGrowth(limit)})
      .passed();
}

TEST(Comparison, FailsOnlyOnGrowthThatIsSure) {
  EXPECT_TRUE(PassesAgainst("src/a.o peak=100M", {120_MiB}, "20%"));
  EXPECT_FALSE(PassesAgainst("src/a.o peak=100M", {121_MiB}, " 20 % "));
  EXPECT_TRUE(PassesAgainst("src/a.o peak=100M", {240_MiB}, "150%"));
  EXPECT_FALSE(PassesAgainst("src/a.o peak=100M", {111_MiB}, "10 mb"));
  EXPECT_FALSE(PassesAgainst("src/a.o peak=100M", {200_MiB, /*lower_bound=*/true}, "0"));
  EXPECT_FALSE(PassesAgainst("k.abi3.so peak=100M", {200_MiB}, "20%", "k.cpython-313.so"));

  EXPECT_TRUE(PassesAgainst("src/a.o peak=4M", {12_MiB}, "20%"));
  EXPECT_TRUE(PassesAgainst("src/a.o at_least=100M", {900_MiB}, "20%"));
  EXPECT_TRUE(PassesAgainst("src/a.o peak=100M threads=1", {.peak = 900_MiB, .threads = 4}, "20%"));
  EXPECT_TRUE(PassesAgainst("src/a.o peak=100M", {900_MiB}, "20%", "new/src/a.o"));
}

TEST(Comparison, AJobThatACacheServedIsNotJudged) {
  const Comparison comparison = Compare({{"a.o", "a.o", {9_GiB}}}, nullptr, {.size = 1_GiB});
  EXPECT_TRUE(comparison.passed());
  EXPECT_EQ(comparison.unmeasured, 1);
}

TEST(Comparison, AGrowthWithoutAUnitIsRefused) {
  for (const char* text : {"20", "", "%", "-5%", "nan%", "much"}) {
    EXPECT_FALSE(ParseGrowth(text).ok()) << text;
  }
}

}  // namespace
}  // namespace headroom
