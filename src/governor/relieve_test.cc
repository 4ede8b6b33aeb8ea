// What is done under pressure that the simulator does not model: stalls, locks and other instances.

#include "governor/relieve.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "governor/admit.h"

namespace headroom {
namespace {

class Pressure : public testing::Test {
 protected:
  Pressure() { Leave(4_GiB); }

  void Leave(Bytes headroom, bool group_kill = false) {
    now_.room = Gauge().Read(0s, {.headroom = headroom, .limit = 8_GiB, .group_kill = group_kill},
                             8_GiB - headroom, Bytes::Unlimited());
  }

  Attempt& Add(std::string_view command, Bytes size, JobFacts facts = {}) {
    facts.traits = ReadCommand(command);
    facts_.push_back(facts);
    return now_.running.emplace_back(Attempt{.edge = EdgeId(now_.running.size()),
                                             .facts = &facts_.back(),
                                             .estimate = {.peak = size},
                                             .usage = {.size = size},
                                             .size = size,
                                             .peak = size,
                                             .growth = 100_MiB,
                                             .work = 5s});
  }

  std::vector<uint32_t> Those(Measure::Kind kind) const {
    std::vector<const Attempt*> scratch;
    std::vector<Measure> measures;
    Relieve(now_, scratch, measures);
    std::vector<uint32_t> edges;
    for (const Measure& measure : measures) {
      if (measure.kind == kind) edges.push_back(Index(measure.edge));
    }
    return edges;
  }

  Hold HoldOf(const Candidate& job) const { return Admit(now_, {&job, 1}, {}).hold; }

  std::deque<JobFacts> facts_;
  Snapshot now_{.now = 100s, .cores = 8};
};

using testing::ElementsAre;
using testing::IsEmpty;
using Kind = Measure::Kind;

TEST_F(Pressure, BrakesAllButTheLeaderAndEvictsTheCheapest) {
  Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 1_GiB);
  Add("g++ -c c.cc", 2_GiB);
  EXPECT_THAT(Those(Kind::kPause), IsEmpty());
  Leave(50_MiB);
  EXPECT_THAT(Those(Kind::kPause), ElementsAre(1, 2));
  EXPECT_THAT(Those(Kind::kEvict), ElementsAre(2));
  now_.running[2].ending = true;
  EXPECT_THAT(Those(Kind::kEvict), IsEmpty());  // Not before that memory is back.
}

TEST_F(Pressure, ASprintTowardsAKnownPeakEvictsNobody) {
  Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 3_GiB).estimate.peak = 5_GiB;
  Attempt& leader = now_.running[0];
  leader.growth = 4_GiB;
  const auto evicted_when = [&](Estimate estimate) {
    leader.estimate = estimate;
    return Those(Kind::kEvict);
  };
  const Estimate nearly_there{.peak = 4_GiB + 10_MiB, .basis = Basis::kLearned};
  Leave(240_MiB);
  EXPECT_THAT(evicted_when(nearly_there), IsEmpty());
  EXPECT_THAT(Those(Kind::kPause), ElementsAre(1));
  EXPECT_THAT(evicted_when({.peak = 5_GiB, .basis = Basis::kLearned}), ElementsAre(1));
  EXPECT_THAT(evicted_when({.peak = nearly_there.peak, .basis = Basis::kSiblings}), ElementsAre(1));
  EXPECT_THAT(
      evicted_when({.peak = nearly_there.peak, .basis = Basis::kDeclared, .outgrown = true}),
      ElementsAre(1));
  Leave(170_MiB);  // No room for it to overshoot between two samples.
  EXPECT_THAT(evicted_when(nearly_there), ElementsAre(1));
  Leave(345_MiB, /*group_kill=*/true);  // The same margin as at first.
  EXPECT_THAT(evicted_when(nearly_there), ElementsAre(1));
}

TEST_F(Pressure, NeverEvictsWhatMustNotRunTwiceOrWouldFreeNothing) {
  Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 1_GiB, {.pinned = true});
  Add("g++ -c c.cc", 1_GiB, {.generator = true});
  Add("ninja -C inner", 1_GiB);
  Add("sccache g++ -c d.cc", 10_MiB);
  Add("./script", 1_MiB);
  Leave(50_MiB);
  EXPECT_THAT(Those(Kind::kEvict), IsEmpty());
}

TEST_F(Pressure, AnIdleJobDoesNotLeadAndIsNotWaitedForLong) {
  Attempt& server = Add("./server", 1_GiB);
  server.idle_for = server.still_for = 11s;
  EXPECT_EQ(HoldOf({.estimate = {.peak = 1_GiB}, .alone = true}), Hold::kNone);
  EXPECT_EQ(HoldOf({.estimate = {.peak = 5_GiB}}), Hold::kMemory);
  server.still_for = 31s;
  EXPECT_EQ(HoldOf({.estimate = {.peak = 5_GiB}}), Hold::kNone);
  Add("g++ -c a.cc", 1_GiB);
  EXPECT_EQ(Leader(now_), &now_.running[1]);
  EXPECT_EQ(HoldOf({.alone = true}), Hold::kAlone);
}

TEST_F(Pressure, ARerunWaitsAWhileForMemoryToComeBack) {
  Leave(1_MiB);
  EXPECT_EQ(HoldOf({.alone = true}), Hold::kMemory);
  now_.waiting_since = now_.now - 11s;
  EXPECT_EQ(HoldOf({.alone = true}), Hold::kNone);
}

TEST_F(Pressure, APauseEndsWhenTheLeaderMayBeWaitingForIt) {
  Add("g++ -c a.cc", 4_GiB).still_for = 11s;
  Attempt& paused = Add("./holds-the-lock", 3_GiB);
  paused.paused = true;
  paused.estimate.peak = 8_GiB;
  Leave(500_MiB);
  EXPECT_THAT(Those(Kind::kParole), IsEmpty());
  paused.paused_for = 11s;
  EXPECT_THAT(Those(Kind::kParole), ElementsAre(1));
}

TEST_F(Pressure, ALoneJobIsEndedOnlyAfterALongStallOrJustShortOfAGroupKill) {
  Attempt& job = Add("g++ -c a.cc", 8_GiB);
  Leave(10_MiB);
  job.stuck_for = 5s;
  EXPECT_THAT(Those(Kind::kAbandon), IsEmpty());
  job.stuck_for = 10s;
  EXPECT_THAT(Those(Kind::kAbandon), ElementsAre(0));
  job.stuck_for = 0s;
  Leave(10_MiB, /*group_kill=*/true);
  EXPECT_THAT(Those(Kind::kAbandon), ElementsAre(0));
}

TEST_F(Pressure, InstancesShareOneLeaderAndTakeTurns) {
  now_.others = {.working = 1, .oldest_start = 1s};
  EXPECT_EQ(HoldOf({.estimate = {.peak = 5_GiB}}), Hold::kMemory);
  Add("g++ -c a.cc", 1_GiB).started = 2s;
  Leave(50_MiB);
  EXPECT_THAT(Those(Kind::kEvict), ElementsAre(0));
  now_.running.clear();
  now_.others = {.waiting_since = 99s};
  EXPECT_EQ(HoldOf({}), Hold::kOthers);
  now_.waiting_since = 98s;
  EXPECT_EQ(HoldOf({}), Hold::kNone);
}

TEST(Gauge, ThrashingNearTheLimitUsesUpTheMargin) {
  Gauge gauge;
  Supply supply{.headroom = 200_MiB, .limit = 2_GiB};
  EXPECT_GT(gauge.Read(1s, supply, 1800_MiB, Bytes::Unlimited()).margin, Bytes());
  supply.refaults = 100'000;  // As when a large file is read again.
  EXPECT_FALSE(gauge.Read(2s, supply, 1800_MiB, Bytes::Unlimited()).thrashing);
  supply.refaults = 200'000;
  supply.major_faults = 2000;
  const Room room = gauge.Read(3s, supply, 1800_MiB, Bytes::Unlimited());
  EXPECT_TRUE(room.thrashing);
  EXPECT_LT(room.margin, Bytes());
}

TEST(Gauge, HeedsTheBudgetAndAHiddenLimit) {
  Gauge gauge;
  const Supply supply{.headroom = 60_GiB, .limit = 64_GiB};
  EXPECT_EQ(gauge.Read(0s, supply, 1_GiB, 4_GiB).free, 3_GiB);
  gauge.NoteHiddenLimit(2_GiB);
  EXPECT_LT(gauge.Read(0s, supply, 1_GiB, 4_GiB).capacity, 2_GiB);
}

}  // namespace
}  // namespace headroom
