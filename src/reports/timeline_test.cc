#include "reports/timeline.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "platform/test_folder.h"

namespace headroom {
namespace {

TEST(Timeline, OpensVersion1AndWritesItBack) {
  const std::string text = TestFolder::Fixture("timeline-v1.txt");
  const Result<Timeline> timeline = Timeline::Parse(text + "done 0 1 0 5 cut sho");
  ASSERT_TRUE(timeline.ok());
  EXPECT_EQ(timeline->Format(), text);
  EXPECT_EQ(timeline->attempts[3].output, "my a.o");
  EXPECT_EQ(timeline->attempts[3].peak, 600_MiB);
  EXPECT_EQ(timeline->samples()[0].limit, 2_GiB);
}

TEST(Timeline, StaysBoundedAndKeepsWhatMatters) {
  Timeline timeline;
  timeline.Add({.output = "evicted", .ending = Timeline::Ending::kEvicted});
  timeline.Add(Timeline::Attempt{.output = "long", .end = 100s});
  constexpr size_t kCount = 60'000;
  for (size_t i = 0; i < kCount; ++i) {
    timeline.Add(Timeline::Attempt{.output = "short", .end = 1s});
    timeline.Add(Timeline::Sample{.time = Seconds(i), .used = i == 777 ? 9_GiB : 1_GiB});
  }
  EXPECT_LE(timeline.attempts.size(), Timeline::kMaxAttempts);
  EXPECT_EQ(timeline.attempts.size() + timeline.heading.forgotten, kCount + 2);
  EXPECT_LE(timeline.samples().size(), Timeline::kMaxSamples);
  EXPECT_GE(timeline.samples().size(), Timeline::kMaxSamples / 2);
  const std::string text = timeline.Format();
  for (const char* kept : {" evicted\n", " long\n", "sample 777000 9437184 "}) {
    EXPECT_TRUE(Contains(text, kept)) << kept;
  }
}

}  // namespace
}  // namespace headroom
