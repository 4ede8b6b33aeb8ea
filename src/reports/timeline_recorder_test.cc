#include "reports/timeline_recorder.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/text.h"
#include "platform/test_folder.h"
#include "reports/account.h"

namespace headroom {
namespace {

TEST(TimelineRecorder, AfterTurningOverTheStoreHoldsTheLastTwoRunsAsOneBuild) {
  const TestFolder cache;
  ::setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
  MemoryListener nobody;
  TimelineRecorder recorder({.origin = {.began_ms = 1000, .build = "1:distccd"},
                             .describe = [](uint32_t) { return JobFacts(); }},
                            nobody);
  constexpr uint32_t kLong = 100;
  recorder.Started(kLong, "long");
  MemorySummary total;
  for (uint32_t run = 0; run < 5; ++run) {
    if (run > 0) recorder.TurnOver(total);
    EXPECT_EQ(recorder.attempts(), 0);
    recorder.Started(run, Concat("job", run));
    recorder.Finished(run, /*succeeded=*/true, 100_MiB, 0s);
    total.parked += 1;
    total.moved_bytes += (10_MiB).count();
  }
  recorder.Finished(kLong, /*succeeded=*/true, 200_MiB, 0s);
  recorder.Close(total);

  const std::vector<RecentBuild> builds = BuildsOf(RecentRuns::ForThisUser().Since(0));
  ASSERT_EQ(builds.size(), 1);
  EXPECT_EQ(builds[0].runs.size(), 2);
  std::vector<std::string> names;
  for (const auto& attempt : builds[0].timeline.attempts) names.push_back(attempt.output);
  EXPECT_THAT(names, testing::ElementsAre("job3", "job4", "long"));
  const Account account = AccountOf(builds[0].timeline);
  EXPECT_EQ(account.unfinished, 0);
  EXPECT_EQ(account.summary.parked, 2);
  EXPECT_EQ(account.summary.moved_bytes, (20_MiB).count());
}

}  // namespace
}  // namespace headroom
