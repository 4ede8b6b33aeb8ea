#include "reports/needs.h"

#include <gtest/gtest.h>

#include "governor/room.h"

namespace headroom {
namespace {

const std::vector<SizedJob> kJobs = {{"a.o", {.peak = 300_MiB, .duration = 5s}},
                                     {"b.o", {.peak = 100_MiB, .duration = 5s}},
                                     {"c.o", {.peak = 200_MiB, .duration = 5s}},
                                     {"app", {.peak = 400_MiB, .duration = 5s}, {0, 1, 2}}};

Bytes CapacityIn(Bytes limit, Bytes drivers) {
  const Tuning tuning;
  const Supply supply{.headroom = limit - drivers, .limit = limit, .group_kill = true};
  return RoomTracker(tuning).Read(0s, supply, {}).capacity;
}

TEST(Needs, AmpleHoldsTheHeaviestThatCanRunAtOnceBesideTheDriversAndTheReserve) {
  for (const auto& [cores, jobs] : {std::pair(1, 400), std::pair(2, 500), std::pair(8, 600)}) {
    for (const Bytes drivers : {0_MiB, 250_MiB}) {
      const Bytes capacity = CapacityIn(NeedsOf(kJobs, cores, drivers).ample, drivers);
      EXPECT_NEAR(capacity / 1_MiB, jobs * Tuning().learned_allowance + 0.5, 0.6);
    }
  }
}

TEST(Needs, NoFigureIsGivenWhileAJobsSizeIsUnknown) {
  std::vector<SizedJob> jobs = kJobs;
  jobs[1].record.lower_bound = true;
  EXPECT_TRUE(NeedsLine(NeedsOf(jobs, 2, {})).starts_with("How much is enough is not known"));
}

}  // namespace
}  // namespace headroom
