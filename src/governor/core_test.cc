// The core by itself, told of samples by hand.

#include "governor/core.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace headroom {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr JobId kOlder{0};
constexpr JobId kYounger{1};

class TwoCompiles : public testing::Test {
 protected:
  TwoCompiles() {
    See({});
    for (const JobId id : {kOlder, kYounger}) {
      core_.Add(id, {.name = "a.o", .traits = ReadCommand("g++ -c a.cc")});
      core_.Offer(id);
      core_.Started(time_, id, {}, kills_);
    }
  }

  // Returns the actions that the sample leads to.
  std::vector<Action> See(std::vector<Usage> jobs) {
    Sample sample{.time = time_ += 100ms,
                  .supply = {.headroom = 1_GiB, .limit = 1_GiB, .may_move = true},
                  .jobs = std::move(jobs)};
    sample.supply.kernel_kills = kills_;
    for (Usage& usage : sample.jobs) {
      usage.runnable = 1;
      usage.largest_process = usage.size;
      sample.supply.headroom -= usage.size;
    }
    core_.Observe(sample, time_, time_);
    std::vector<Action> actions;
    for (const Order& order : core_.TakeOrders()) actions.push_back(order.action);
    return actions;
  }

  Outcome Exits(JobId id, const Exit& exit) {
    core_.Exited(time_, id, exit, {}, kills_);
    Outcome outcome{.job = id, .exit = exit};
    core_.Conclude(outcome);
    core_.TakeOrders();
    return outcome;
  }

  Core core_{{.max_jobs = 2}, /*cores=*/2};
  Seconds time_{};
  uint64_t kills_ = 0;
};

TEST_F(TwoCompiles, TheYoungerIsParkedAtTheWallAndComesBackWhenTheOlderEnds) {
  EXPECT_THAT(See({{400_MiB}, {300_MiB}}), IsEmpty());
  EXPECT_THAT(See({{550_MiB}, {440_MiB}}), testing::IsSupersetOf({Action::kPause, Action::kPark}));
  EXPECT_TRUE(core_.job(kYounger).paused());

  const Usage parked{.size = 240_MiB, .moves = {.parked = 200_MiB, .moved = 200_MiB}};
  See({{560_MiB}, parked});
  EXPECT_EQ(Exits(kOlder, {.peak = 600_MiB}).record.value().peak, 600_MiB);
  EXPECT_THAT(See({parked}), ElementsAre(Action::kBringBack));
  EXPECT_THAT(See({{.size = 440_MiB, .moves = {.moved = 200_MiB}}}), ElementsAre(Action::kResume));
  EXPECT_EQ(Exits(kYounger, {.moves = {.moved = 200_MiB}}).standing, Outcome::Standing::kCounts);
  EXPECT_EQ(core_.Summary().parked, 1);
}

TEST_F(TwoCompiles, AKillVoidsTheAttemptAndAnErrorDoesNot) {
  See({{300_MiB}, {200_MiB}});
  EXPECT_EQ(Exits(kYounger, {.code = 1, .output = "error"}).standing, Outcome::Standing::kCounts);
  ++kills_;
  EXPECT_EQ(Exits(kOlder, {Exit::kKilledCode, Exit::Cause::kKilled}).standing,
            Outcome::Standing::kVoid);
  EXPECT_TRUE(core_.job(kOlder).plan.alone);
  EXPECT_EQ(core_.job(kOlder).plan.at_least.peak, 300_MiB);
}

TEST_F(TwoCompiles, AKillIsPinnedOnTheJobThatLostTheLargestProcess) {
  See({{300_MiB}, {100_MiB}});
  ++kills_;
  See({{.size = 10_MiB, .largest_lost = 300_MiB}, {.size = 10_MiB, .largest_lost = 100_MiB}});
  EXPECT_TRUE(core_.job(kOlder).clues().lost_process);
  EXPECT_FALSE(core_.job(kYounger).clues().lost_process);
}

// Two compilers under a guard, of which the younger has just been paused at the wall.
class PausedPart : public testing::Test {
 protected:
  static constexpr JobId kCommand{2};

  PausedPart() {
    See({});
    core_.Add(kCommand, {.name = "make", .handling = Handling::kPause, .shows_parts = true});
    core_.Offer(kCommand);
    core_.Started(time_, kCommand, {}, 0);
    See({{}, Busy(400_MiB)}, {{kOlder, kCommand, "cc1plus", true}});
    See({{}, Busy(400_MiB), Busy(100_MiB)}, {{kYounger, kCommand, "cc1plus", true}});
    See({{}, Busy(550_MiB), Busy(440_MiB)});
  }

  static Usage Busy(Bytes size) { return {.size = size, .runnable = 1}; }

  void See(std::vector<Usage> jobs, std::vector<FoundPart> found = {}) {
    Sample sample{.time = time_ += 100ms,
                  .supply = {.headroom = 1_GiB, .limit = 1_GiB, .may_move = true},
                  .jobs = std::move(jobs)};
    sample.found = std::move(found);
    for (const Usage& usage : sample.jobs) sample.supply.headroom -= usage.size;
    core_.Observe(sample, time_, time_);
  }

  // The peak that is learned from its end, if any.
  Bytes Ends() {
    EXPECT_TRUE(core_.job(kYounger).paused());
    See({{}, Busy(550_MiB), {.alive = false}});
    MemoryListener listener;
    Bytes learned;
    const Client client{.listener = listener,
                        .learn =
                            [&](JobId id, const JobRecord& record) {
                              if (id == kYounger && !record.lower_bound) learned = record.peak;
                            },
                        .part_found = [](JobId) {},
                        .part_ended = [](JobId, bool, Bytes) {}};
    for (const Notice& notice : core_.notices().Take()) notice(client);
    return learned;
  }

  Core core_{{.max_jobs = 2}, /*cores=*/2};
  Seconds time_{};
};

TEST_F(PausedPart, HasFinishedIfItIsGoneAtOnce) { EXPECT_EQ(Ends(), 440_MiB); }

TEST_F(PausedPart, HasFinishedIfItRanOnUntilItWasGone) {
  See({{}, Busy(550_MiB), Busy(430_MiB)});
  EXPECT_EQ(Ends(), 440_MiB);
}

TEST_F(PausedPart, WasEndedByAnotherIfItHadStopped) {
  See({{}, Busy(550_MiB), {.size = 440_MiB, .any_stopped = true}});
  EXPECT_EQ(Ends(), Bytes());
}

}  // namespace
}  // namespace headroom
