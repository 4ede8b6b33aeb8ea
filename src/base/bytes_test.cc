#include "base/bytes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace headroom {
namespace {

TEST(Bytes, ReadsSizesAsPeopleTypeThem) {
  for (const char* text : {"6g", "6G", "6GB", "6GiB", "6Gi", "6 gb", " 6G\r\n", "6442450944"}) {
    const Result<Bytes> size = ParseBytes(text);
    ASSERT_TRUE(size.ok()) << text;
    EXPECT_EQ(*size, 6_GiB) << text;
  }
  EXPECT_EQ(*ParseBytes("1.5G"), 1536_MiB);
  EXPECT_EQ(ParseQuota("80 %")->Of(10_GiB), 8_GiB);
}

TEST(Bytes, RefusesWhatIsNotPlainlyASize) {
  for (const char* text : {"6", "-2G", "lots", "", "0G", "1,5G", "1e3", "9999999T", "0%", "101%"}) {
    const Result<Quota> quota = ParseQuota(text);
    ASSERT_FALSE(quota.ok()) << text;
    EXPECT_THAT(quota.error().message, testing::HasSubstr(std::string("'") + text + "'"));
  }
}

TEST(Bytes, PrintsInTheNearestUnit) {
  EXPECT_EQ(FormatBytes(300_KiB), "300 KiB");
  EXPECT_EQ(FormatBytes(512_MiB), "512 MiB");
  EXPECT_EQ(FormatBytes(1_GiB - 1_KiB), "1 GiB");
  EXPECT_EQ(FormatBytes(1536_MiB), "1.5 GiB");
}

}  // namespace
}  // namespace headroom
