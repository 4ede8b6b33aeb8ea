// Jobs that are larger than the memory, on simulated time.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "simulator/test_jobs.h"

namespace headroom::sim {
namespace {

class Spill : public testing::Test {
 protected:
  Tally Build() { return sim::Build(computer_, jobs_, log_); }

  Computer computer_{.memory = 6_GiB, .spill_speed = 0.5};
  std::vector<Job> jobs_ = {{.peak = 7_GiB, .duration = 60s},
                            {.peak = 200_MiB, .duration = 2s},
                            {.peak = 200_MiB, .duration = 2s}};
  Log log_;
};

TEST_F(Spill, IsLearnedOnceAndGivenUpWhenThereIsRoom) {
  const Tally first = Build();
  EXPECT_TRUE(first.finished && first.jobs[0].spilled);
  EXPECT_EQ(first.jobs[0].attempts, 1);
  EXPECT_NEAR(log_[0]->peak / 1_GiB, 7, 0.01);

  const Tally second = Build();
  EXPECT_TRUE(second.finished && second.jobs[0].spilled);
  EXPECT_EQ(second.kernel_kills, 0);
  EXPECT_FALSE(second.jobs[0].had_company || second.jobs[1].spilled);

  computer_.memory = 8_GiB;
  const Tally roomy = Build();
  EXPECT_TRUE(roomy.finished);
  EXPECT_FALSE(roomy.jobs[0].spilled);
}

TEST_F(Spill, ABuildThatFailedWithoutItTeachesTheNext) {
  computer_.disk = {};
  EXPECT_FALSE(Build().finished);
  computer_.disk = 500_MiB;
  EXPECT_EQ(Build().jobs[0].attempts, 1);
}

TEST_F(Spill, ComesBeforeAKillThatWouldBeTheLast) {
  computer_.group_kill = true;
  // This fits the limit, but too closely to be let run.
  for (const Bytes peak : {7_GiB, 6_GiB - 10_MiB}) {
    jobs_[0].peak = peak;
    log_.clear();
    EXPECT_TRUE(Build().finished);
    const Tally second = Build();
    EXPECT_TRUE(second.finished);
    EXPECT_EQ(second.jobs[0].attempts, 1);
  }
}

TEST_F(Spill, WorksUnderAHiddenLimit) {
  computer_.seeming_memory = 64_GiB;
  const Tally tally = Build();
  EXPECT_TRUE(tally.finished && tally.jobs[0].spilled);
}

TEST_F(Spill, IsNotForAJobThatOnlyJustFits) {
  jobs_[0].peak = 6_GiB - 20_MiB;
  for (int build = 0; build < 2; ++build) {
    const Tally tally = Build();
    EXPECT_TRUE(tally.finished);
    EXPECT_FALSE(tally.jobs[0].spilled);
  }
}

TEST_F(Spill, IsNotForTheVictimOfAPassingStranger) {
  jobs_[0].peak = 4_GiB;
  computer_.intrusions = {{.size = 3_GiB, .from = 35s, .until = 40s}};
  const Tally tally = Build();
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(tally.kernel_kills, 1);
  EXPECT_FALSE(tally.jobs[0].spilled);
}

TEST_F(Spill, GetsAJobPastAStrangerThatStays) {
  jobs_[0].peak = 4_GiB;
  computer_.intrusions = {{.size = 3_GiB}};
  const Tally tally = Build();
  EXPECT_TRUE(tally.finished && tally.jobs[0].spilled);
}

TEST_F(Spill, GivesWayToNarrowingOnceTheSizeIsKnown) {
  jobs_[0].traits = ReadCommand(
      "nvcc -t2 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c a.cu");
  for (const Bytes peak : {5_GiB, 7_GiB}) {
    jobs_[0].peak = peak;
    log_.clear();
    EXPECT_EQ(Build().jobs[0].attempts, 1);
    const Tally tally = Build();
    EXPECT_TRUE(tally.finished);
    EXPECT_EQ(tally.jobs[0].threads, 1);
    EXPECT_EQ(tally.jobs[0].spilled, peak > computer_.memory);
  }
}

TEST_F(Spill, IsForAnyProgram) {
  jobs_[0].traits = ReadCommand("python3 generate.py");
  const Tally tally = Build();
  EXPECT_TRUE(tally.finished && tally.jobs[0].spilled);
  EXPECT_EQ(tally.jobs[0].attempts, 1);
}

TEST_F(Spill, ASlowJobGoesOnButOneThatCrawlsIsEnded) {
  jobs_[0].duration = 20s;
  computer_.spill_speed = 0.02;
  EXPECT_TRUE(Build().finished);
  computer_.spill_speed = 0.001;
  const Tally tally = Build();
  EXPECT_LT(tally.time, 180s);
  ASSERT_EQ(tally.shortfalls.size(), 1);
  EXPECT_THAT(tally.shortfalls[0].what_happened, testing::HasSubstr("almost no progress"));
  EXPECT_GE(Bytes(tally.shortfalls[0].reached_bytes), 6_GiB);
}

}  // namespace
}  // namespace headroom::sim
