// What is done under pressure that the simulator does not model: stalls, locks and other instances.

#include "governor/relief.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "governor/admission.h"
#include "governor/estimates.h"
#include "governor/line.h"

namespace headroom {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Step = Decision::Step;

class Pressure : public testing::Test {
 protected:
  Pressure() { Leave(4_GiB); }

  void Leave(Bytes headroom, bool group_kill = false) {
    const Supply supply{.headroom = headroom,
                        .limit = 8_GiB,
                        .may_move = now_.moves_work,
                        .group_kill = group_kill};
    now_.room = RoomTracker(now_.tuning).Read(0s, supply, 8_GiB - headroom);
  }

  Job& Add(std::string_view command, Bytes size, JobSpec spec = {}) {
    spec.traits = ReadCommand(command);
    const Reading seen{.usage = {.size = size},
                       .peak = size,
                       .growth = 100_MiB,
                       .served = spec.traits.venue != Venue::kOwnTree,
                       .work = 5s};
    Job& job = jobs_.emplace_back();
    job = {.id = JobId(now_.running.size()),
           .spec = spec,
           .state = Job::State::kRunning,
           .estimate = {.peak = size},
           .attempt = std::make_unique<Attempt>(
               Attempt{.place = 1s * now_.running.size(), .meter = Meter(seen)})};
    now_.running.push_back(&job);
    return job;
  }

  static void Change(Job& job, const std::function<void(Reading&)>& change) {
    Reading seen = job.seen();
    change(seen);
    job.attempt->meter = Meter(seen);
  }

  std::vector<uint32_t> Those(Step step) const {
    std::vector<uint32_t> ids;
    for (const Decision& decision : Relieve(now_).decisions) {
      if (decision.step == step) ids.push_back(Index(decision.job->id));
    }
    return ids;
  }

  // Of a job that has already waited for `waited`.
  Hold HoldOf(Bytes size, RunPlan plan = {}, Seconds waited = 0s) {
    Kind kind;
    Job job{.id = JobId(99), .spec = {.declared = size}, .kind = &kind, .plan = plan};
    job.spec.known = {.peak = size, .duration = 1ms};
    Admission admission(now_);
    admission.Offer(job);
    now_.time -= waited;
    const Room room = std::exchange(now_.room, {});  // It had none until now.
    const Claim others = std::exchange(now_.others, {.working = 1});
    admission.Choose(job);
    now_.room = room;
    now_.others = others;
    now_.time += waited;
    admission.Choose(job);
    return admission.hold();
  }

  std::deque<Job> jobs_;
  Snapshot now_{.cores = 8, .max_jobs = 8, .time = 100s};
};

class PressureWithoutDisk : public Pressure {
 protected:
  PressureWithoutDisk() {
    now_.moves_work = false;
    Leave(4_GiB);
  }
};

TEST_F(Pressure, NothingIsDoneOnAGuess) {
  for (int i = 0; i < 4; ++i) Add("./test", 1_GiB).estimate = {.peak = 6_GiB};
  EXPECT_THAT(Relieve(now_).decisions, IsEmpty());
}

TEST_F(Pressure, TheYoungestIsParkedAndOnlyAsMuchAsIsNeeded) {
  Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 1_GiB);
  Add("./script", 2_GiB, {.handling = Handling::kRerun});
  Leave(100_MiB);
  EXPECT_THAT(Those(Step::kPark), ElementsAre(2));
  EXPECT_THAT(Those(Step::kEvict), IsEmpty());
  EXPECT_LT(Relieve(now_).decisions.back().size, 500_MiB);
}

TEST_F(Pressure, OnlyAJobThatCannotBeParkedIsEvicted) {
  Add("g++ -c a.cc", 4_GiB);
  Job& other = Add("g++ -c b.cc", 1_GiB);
  Add("g++ -c c.cc", 2_GiB).move_trouble = "another program is tracing it";
  Leave(100_MiB);
  EXPECT_THAT(Those(Step::kPark), ElementsAre(1));
  EXPECT_THAT(Those(Step::kEvict), IsEmpty());
  Change(other, [](Reading& seen) { seen.usage.size = {}; });
  EXPECT_THAT(Those(Step::kEvict), ElementsAre(2));
}

TEST_F(Pressure, AParkedJobComesBackWhenItIsExpectedToFitOrIsFirstInLine) {
  Job& leader = Add("g++ -c a.cc", 4_GiB);
  Job& parked = Add("g++ -c b.cc", Bytes());
  parked.state = Job::State::kPaused;
  parked.estimate = {.peak = 2_GiB};
  Change(parked, [](Reading& seen) { seen.usage.moves.parked = 2_GiB; });
  EXPECT_THAT(Those(Step::kBringBack), ElementsAre(1));
  leader.estimate = {.peak = 7_GiB};
  EXPECT_THAT(Those(Step::kBringBack), IsEmpty());
  // It may be waiting for a lock that the other holds.
  Change(leader, [](Reading& seen) { seen.working = false; });
  EXPECT_THAT(Those(Step::kBringBack), ElementsAre(1));
  Leave(1_GiB);
  EXPECT_THAT(Those(Step::kPark), ElementsAre(0));
}

TEST_F(Pressure, ALoneJobIsSpilledOnlyAtTheVeryLimit) {
  Add("./generator", 8_GiB);
  Leave(50_MiB);
  EXPECT_THAT(Those(Step::kSpill), IsEmpty());
  Leave(10_MiB);
  EXPECT_THAT(Those(Step::kSpill), ElementsAre(0));
}

TEST_F(PressureWithoutDisk, PausesAllAndEvictsTheYoungest) {
  Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 1_GiB);
  Job& youngest = Add("g++ -c c.cc", 2_GiB);
  EXPECT_THAT(Those(Step::kPause), IsEmpty());
  Leave(50_MiB);
  EXPECT_THAT(Those(Step::kPause), ElementsAre(1, 2, 0));  // The leader, until that room is there.
  EXPECT_THAT(Those(Step::kEvict), ElementsAre(2));
  youngest.state = Job::State::kEnding;
  EXPECT_THAT(Those(Step::kEvict), IsEmpty());  // Not before that memory is back.
}

TEST_F(PressureWithoutDisk, ASprintTowardsAKnownPeakEvictsNobody) {
  Job& leader = Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 3_GiB).estimate = {.peak = 5_GiB};
  Change(leader, [](Reading& seen) { seen.growth = 4_GiB; });
  const auto evicted_when = [&](Estimate estimate) {
    leader.estimate = estimate;
    return Those(Step::kEvict);
  };
  const Estimate nearly_there{.peak = 4_GiB + 10_MiB, .basis = Basis::kLearned};
  Leave(240_MiB);
  EXPECT_THAT(evicted_when(nearly_there), IsEmpty());
  EXPECT_THAT(evicted_when({.peak = 5_GiB, .basis = Basis::kLearned}), ElementsAre(1));
  EXPECT_THAT(evicted_when({.peak = nearly_there.peak, .basis = Basis::kSiblings}), ElementsAre(1));
  Leave(170_MiB);  // No room for it to overshoot between two samples.
  EXPECT_THAT(evicted_when(nearly_there), ElementsAre(1));
  Leave(345_MiB, /*group_kill=*/true);  // The same margin as at first.
  EXPECT_THAT(evicted_when(nearly_there), ElementsAre(1));
}

TEST_F(PressureWithoutDisk, NeverEvictsWhatMustNotRunTwiceOrWouldFreeNothing) {
  Add("g++ -c a.cc", 4_GiB);
  Add("g++ -c b.cc", 1_GiB, {.handling = Handling::kHandsOff});
  Add("g++ -c c.cc", 1_GiB, {.handling = Handling::kRerun});
  Add("ninja -C inner", 1_GiB);
  Add("sccache g++ -c d.cc", 10_MiB);
  Add("./script", 1_MiB);
  Leave(50_MiB);
  EXPECT_THAT(Those(Step::kEvict), IsEmpty());
}

TEST_F(Pressure, AnIdleJobDoesNotLeadAndIsNotWaitedForLong) {
  Job& server = Add("./server", 1_GiB);
  Change(server, [](Reading& seen) {
    seen.working = false;
    seen.still_for = 11s;
  });
  EXPECT_EQ(HoldOf(1_GiB, {.alone = true}), Hold::kNone);
  EXPECT_EQ(HoldOf(5_GiB), Hold::kMemory);
  Change(server, [](Reading& seen) { seen.still_for = 31s; });
  EXPECT_EQ(HoldOf(5_GiB), Hold::kNone);
  const Job& compile = Add("g++ -c a.cc", 1_GiB);
  EXPECT_EQ(LeaderOf(now_, Line(now_)), &compile);
  EXPECT_EQ(HoldOf(1_MiB, {.alone = true}), Hold::kAlone);
}

TEST_F(Pressure, ALeaderThatMayBePollingForAPausedJobYields) {
  Job& leader = Add("./polls", 100_MiB);
  Change(leader, [](Reading& seen) { seen.still_for = 15s; });
  Job& paused = Add("./holds-the-lock", 3_GiB);
  paused.state = Job::State::kPaused;
  Leave(145_MiB);
  EXPECT_THAT(Those(Step::kYield), IsEmpty());
  Change(paused, [](Reading& seen) { seen.paused_for = 15s; });
  EXPECT_THAT(Those(Step::kYield), ElementsAre(0));
  // It may as well be at work, so it keeps its next turn for longer.
  leader.attempt->turns_given_up = 1;
  EXPECT_THAT(Those(Step::kYield), IsEmpty());
}

TEST_F(PressureWithoutDisk, ALoneJobIsEndedOnlyAfterALongStallOrJustShortOfAGroupKill) {
  Job& job = Add("g++ -c a.cc", 8_GiB);
  Leave(10_MiB);
  Change(job, [](Reading& seen) { seen.stuck_for = 5s; });
  EXPECT_THAT(Those(Step::kEnd), IsEmpty());
  Change(job, [](Reading& seen) { seen.stuck_for = 10s; });
  EXPECT_THAT(Those(Step::kEnd), ElementsAre(0));
  Change(job, [](Reading& seen) { seen.stuck_for = 0s; });
  Leave(10_MiB, /*group_kill=*/true);
  EXPECT_THAT(Those(Step::kEnd), ElementsAre(0));
}

TEST_F(Pressure, AJobThatLostAProcessToTheKernelIsEndedOnceItOnlyWaits) {
  Job& job = Add("./pool-of-workers", 20_MiB);
  job.attempt->witness.NoteLostProcess();
  EXPECT_THAT(Those(Step::kEnd), IsEmpty());
  Change(job, [](Reading& seen) {
    seen.working = false;
    seen.idle_for = 10s;
  });
  EXPECT_THAT(Those(Step::kEnd), ElementsAre(0));
}

TEST_F(Pressure, InstancesShareOneLeaderAndTakeTurns) {
  now_.others = {.working = 1, .oldest_start = 1s};
  EXPECT_EQ(HoldOf(5_GiB), Hold::kMemory);
  Add("g++ -c a.cc", 1_GiB).attempt->place = 2s;
  EXPECT_THAT(Those(Step::kPark), IsEmpty());
  now_.others.wanted = 100_MiB;
  EXPECT_THAT(Those(Step::kPark), ElementsAre(0));
  now_.running.clear();
  now_.others = {.waiting_since = 99s, .waiting_size = 3_GiB};
  EXPECT_EQ(HoldOf(3_GiB), Hold::kOthers);
  EXPECT_EQ(HoldOf(3_GiB, {}, /*waited=*/2s), Hold::kNone);
}

}  // namespace
}  // namespace headroom
