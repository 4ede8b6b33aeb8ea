#include "governor/room.h"

#include <gtest/gtest.h>

namespace headroom {
namespace {

constexpr Tuning kTuning;
const Supply kRoomy{.headroom = 60_GiB, .limit = 64_GiB};

TEST(Room, ThrashingNearTheLimitUsesUpTheMargin) {
  RoomTracker tracker(kTuning);
  Supply supply{.headroom = 200_MiB, .limit = 2_GiB};
  EXPECT_GT(tracker.Read(1s, supply, 1800_MiB).margin, Bytes());
  supply.refaults = 100'000;  // As when a large file is read again.
  EXPECT_FALSE(tracker.Read(2s, supply, 1800_MiB).thrashing);
  supply.refaults = 200'000;
  supply.major_faults = 2000;
  const Room room = tracker.Read(3s, supply, 1800_MiB);
  EXPECT_TRUE(room.thrashing);
  EXPECT_LT(room.margin, Bytes());
}

TEST(Room, TheKernelOfASmallMachineIsNoCrowd) {
  Supply supply{.headroom = 181_MiB, .limit = 218_MiB};
  EXPECT_TRUE(RoomTracker(kTuning).Read(0s, supply, {}).IsCrowdedBy(37_MiB));
  supply.is_machine = true;
  const Room room = RoomTracker(kTuning).Read(0s, supply, {});
  EXPECT_FALSE(room.IsCrowdedBy(37_MiB));
  EXPECT_TRUE(room.IsCrowdedBy(100_MiB));
}

TEST(Room, HeedsTheBudget) {
  Supply supply = kRoomy;
  supply.budget = 4_GiB;
  EXPECT_EQ(RoomTracker(kTuning).Read(0s, supply, 1_GiB).free, 3_GiB);
}

TEST(Room, ALimitLearnedFromAKillIsTestedAgainLater) {
  RoomTracker tracker(kTuning);
  tracker.Read(1s, kRoomy, 2_GiB);
  tracker.LearnFromKill(/*started=*/0s, 1_GiB, /*by_kernel=*/true);
  auto capacity_until = [&, now = 1s](Seconds until) mutable {
    Room room;
    for (; now < until; now += 1s) room = tracker.Read(now, kRoomy, 1_GiB);
    return room.capacity;
  };
  EXPECT_LT(capacity_until(60s), 2_GiB);
  EXPECT_EQ(tracker.Limit().bytes, (2_GiB).count());
  EXPECT_GT(capacity_until(20min), 50_GiB);
}

TEST(Room, AKillAtTheVisibleLimitRevealsNoHiddenOne) {
  RoomTracker tracker(kTuning);
  Supply supply = kRoomy;
  supply.own_peak = 64_GiB;  // A stranger's spike fell between two samples.
  tracker.Read(1s, supply, 2_GiB);
  tracker.LearnFromKill(/*started=*/0s, 1_GiB, /*by_kernel=*/true);
  EXPECT_GT(tracker.Read(2s, supply, 1_GiB).capacity, 50_GiB);
}

}  // namespace
}  // namespace headroom
