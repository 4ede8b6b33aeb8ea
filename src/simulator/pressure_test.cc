// What depends on timing in a real build, on simulated time: sprints, strangers, and the verdicts.

#include <gtest/gtest.h>

#include <algorithm>

#include "simulator/test_jobs.h"
#include "simulator/yardsticks.h"

namespace headroom::sim {
namespace {

// As the `hog` of the end-to-end tests: it grows at `per_second` and then holds its size.
Job Sprinter(Bytes peak, Bytes per_second, Seconds hold) {
  const Seconds climb = 1s * (peak / per_second);
  Job job{.peak = peak, .duration = climb + hold, .curve = {}};
  for (int i = 0; i <= 100; ++i) job.curve.push_back(std::min(job.duration / climb * i / 100, 1.0));
  return job;
}

Job Understated(Job job) {
  job.quirks.declared = 2_MiB;
  return job;
}

Job Script(Job job) {
  job.traits = ReadCommand("./script");
  return job;
}

int MostAttempts(const Tally& tally) {
  return std::ranges::max(tally.jobs, {}, &JobTally::attempts).attempts;
}

TEST(Sprints, ThoseThatDoNotFitTogetherAreParkedAndLoseNoWork) {
  for (const Bytes disk : {50_MiB, 500_MiB}) {
    const Tally tally = FirstBuild({.memory = 400_MiB, .max_jobs = 64, .disk = disk},
                                   {5, Understated(Sprinter(300_MiB, 1500_MiB, 100ms))});
    EXPECT_TRUE(tally.finished);
    EXPECT_GT(tally.moved, Bytes());
    EXPECT_EQ(MostAttempts(tally), 1);
  }
}

TEST(Sprints, WithoutADiskEvictionsOfOneJobAreBoundedAndTheKernelKillsNothing) {
  const Tally tally = FirstBuild({.memory = 400_MiB, .max_jobs = 64, .disk = {}},
                                 {5, Understated(Sprinter(300_MiB, 1500_MiB, 100ms))});
  EXPECT_TRUE(tally.finished);
  EXPECT_GT(tally.evictions, 0);
  EXPECT_LE(MostAttempts(tally), 4);
  EXPECT_EQ(tally.kernel_kills, 0);
}

TEST(Sprints, AJobThatDiesAloneBesideAnIdleOneIsNotGivenUp) {
  const Job sleeper{.peak = 100_MiB, .duration = 60s, .curve = {1, 1}, .waits = true};
  const Job sudden{.peak = 425_MiB, .duration = 100ms, .curve = {1, 1}};
  const auto attempts_of = [&](const Job& idle, Bytes disk = {}) {
    const Tally tally = FirstBuild({.memory = 512_MiB, .disk = disk}, {idle, sudden});
    EXPECT_TRUE(tally.finished);
    return tally.jobs[0].attempts;
  };
  EXPECT_EQ(attempts_of(sleeper), 2);
  EXPECT_EQ(attempts_of(Script(sleeper)), 2);
  EXPECT_EQ(attempts_of(sleeper, Computer().disk), 1);
  Job napper = sleeper;
  napper.duration = 20s;
  EXPECT_EQ(attempts_of(napper), 1);
}

TEST(Sprints, AJobThatIsJoinedWhileIdleHasNotBeenTriedAlone) {
  const Job sleeper{.peak = 400_MiB, .duration = 60s, .curve = {1, 1}, .waits = true};
  const Job sudden{.peak = 200_MiB, .duration = 1s, .curve = {1, 1}};
  Job later = Script(sudden);
  later.inputs = {1};
  const Tally tally = FirstBuild({.memory = 512_MiB, .disk = {}}, {sleeper, sudden, later});
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(tally.jobs[0].attempts, 3);
}

TEST(Sprints, NeitherAFirstBuildNorTheNextIsHarmedAndTheNextEvictsNothing) {
  std::vector<Job> jobs;
  for (const int mib : {250, 20, 250, 20, 20, 250, 150, 150}) {
    jobs.push_back(Sprinter(1_MiB * mib, 1000_MiB, 300ms));
  }
  const Computer computer{.memory = 400_MiB, .max_jobs = 64};
  Log log;
  const Tally first = Build(computer, jobs, log);
  const Tally learned = Build(computer, jobs, log);
  EXPECT_TRUE(first.finished && learned.finished);
  EXPECT_EQ(first.kernel_kills + learned.kernel_kills + learned.evictions, 0);
}

TEST(Sprints, FastLinksAfterAWideWaveOfRemoteCompilesAreStillGuarded) {
  std::vector<Job> jobs(40, {.traits = ReadCommand("distcc gcc -c a.c"),
                             .peak = 2_MiB,
                             .duration = 1s,
                             .curve = Shape(100, 1.0),
                             .waits = true});
  Job link = Sprinter(250_MiB, 1000_MiB, 200ms);
  link.traits = ReadCommand("g++ a.o -o app");
  for (uint32_t i = 0; i < 40; ++i) link.inputs.push_back(i);
  jobs.resize(44, link);
  const Tally tally = FirstBuild({.memory = 480_MiB, .max_jobs = 40}, jobs);
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(tally.most_running, 40);
  EXPECT_EQ(tally.kernel_kills, 0);
}

TEST(Sprints, TwentyAtFiveTimesTheLimitSurviveWhereOneKillWouldBeTheLast) {
  const Job job = Sprinter(128_MiB, 500_MiB, 200ms);
  const Computer computer{.memory = 512_MiB, .max_jobs = 64, .group_kill = true};
  EXPECT_TRUE(FirstBuild(computer, {20, job}).finished);
  EXPECT_TRUE(FirstBuild(computer, {20, Understated(job)}).finished);
}

TEST(Sprints, AWatcherThatIsStarvedOfTheCoresPausesEarlier) {
  const Job job = Understated(Sprinter(128_MiB, 1000_MiB, 200ms));
  for (Seconds look = 0ms; look < 5ms; look += 0.25ms) {
    const Tally tally =
        FirstBuild({.memory = 512_MiB, .max_jobs = 64, .look_per_job = look}, {20, job});
    EXPECT_TRUE(tally.finished);
    EXPECT_EQ(tally.kernel_kills, 0) << look / 1ms << " ms for each job";
  }
}

TEST(Scripts, ThoseThatDoNotFitTogetherAreNeverEvicted) {
  for (const Bytes size : {150_MiB, 250_MiB, 330_MiB}) {
    for (const Bytes disk : {500_MiB, 0_MiB}) {
      const Tally tally = FirstBuild({.memory = 512_MiB, .max_jobs = 8, .disk = disk},
                                     {8, Script(Sprinter(size, 300_MiB, 300ms))});
      EXPECT_TRUE(tally.finished);
      EXPECT_EQ(tally.evictions + tally.kernel_kills, 0) << FormatBytes(size);
    }
  }
}

TEST(Scripts, OneWhoseTimerRanOutInAPauseIsRerunWithoutPauses) {
  Job test = Script(Sprinter(300_MiB, 200_MiB, 700ms));
  test.quirks.timer = 3s;
  test.waits = true;
  const Tally tally = FirstBuild({.memory = 700_MiB, .max_jobs = 8}, {3, test});
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(MostAttempts(tally), 2);
}

TEST(Scripts, OneThatFailsUnpausedIsNotRerun) {
  const Job test{
      .traits = ReadCommand("./test"), .peak = 100_MiB, .duration = 2s, .quirks = {.timer = 1s}};
  const Tally tally = FirstBuild({.memory = 8_GiB}, {2, test});
  EXPECT_FALSE(tally.finished);
  EXPECT_EQ(MostAttempts(tally), 1);
}

TEST(Scripts, HiddenWorkersAreHeldToAsManyAsFitAndThatIsRemembered) {
  const Job wrapper{.traits = ReadCommand("./wrapper"),
                    .peak = 400_MiB,
                    .duration = 10s,
                    .quirks = {.workers = 4}};
  const Computer computer{.cores = 4, .memory = 1_GiB, .max_jobs = 1};
  const std::vector<Job> jobs(2, wrapper);
  Log log;
  const Tally first = Build(computer, jobs, log);
  EXPECT_TRUE(first.finished);
  EXPECT_EQ(first.jobs[1].attempts, 1);
  const Tally learned = Build(computer, jobs, log);
  EXPECT_TRUE(learned.finished);
  EXPECT_EQ(learned.kernel_kills, 0);
}

TEST(Strangers, ARerunWaitsUntilTheirSpikeIsOver) {
  const Tally tally = FirstBuild({.memory = 512_MiB, .intrusions = {{260_MiB, 1s, 20s}}},
                                 {Sprinter(300_MiB, 1_GiB, 2500ms)});
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(tally.jobs[0].attempts, 2);
  EXPECT_GE(tally.jobs[0].started, 20s);
}

TEST(Strangers, ThoseThatComeAndGoDoNotUseUpAJobsReruns) {
  Computer computer{.memory = 512_MiB};
  for (int i = 0; i < 5; ++i) computer.intrusions.push_back({260_MiB, 1s + 3s * i, 3s + 3s * i});
  EXPECT_TRUE(FirstBuild(computer, {Sprinter(300_MiB, 1_GiB, 2500ms)}).finished);
}

TEST(Strangers, ThoseThatStayAreNamedAndTheJobIsNotSaidToBeTooLarge) {
  const Tally tally = FirstBuild({.memory = 512_MiB, .intrusions = {{260_MiB}}, .disk = {}},
                                 {Sprinter(300_MiB, 300_MiB, 1s)});
  ASSERT_EQ(tally.shortfalls.size(), 1);
  EXPECT_FALSE(tally.shortfalls[0].filled_it);
  EXPECT_NEAR(Bytes(tally.shortfalls[0].others_bytes) / 1_MiB, 260, 1);
  EXPECT_LT(tally.time, 60s);
}

TEST(Strangers, AJobThatFilledTheMemoryItselfIsSaidNotToFit) {
  const Tally tally = FirstBuild({.memory = 512_MiB, .intrusions = {{20_MiB}}, .disk = {}},
                                 {Sprinter(600_MiB, 300_MiB, 1s)});
  ASSERT_EQ(tally.shortfalls.size(), 1);
  EXPECT_TRUE(tally.shortfalls[0].filled_it);
}

TEST(HiddenLimit, OnlyTheFirstWaveIsKilled) {
  const Tally tally = FirstBuild({.memory = 300_MiB, .max_jobs = 6, .seeming_memory = 24_GiB},
                                 {40, Sprinter(90_MiB, 400_MiB, 200ms)});
  EXPECT_TRUE(tally.finished);
  EXPECT_LE(tally.kernel_kills, 3);  // Three of the six fit.
}

TEST(HiddenLimit, OneThatAStrangerCausedIsTestedAgainAndGivenUp) {
  const Computer computer{.cores = 8,
                          .memory = 8_GiB,
                          .max_jobs = 8,
                          .intrusions = {{7_GiB, 5s, 6s}},
                          .seeming_memory = 24_GiB};
  const std::vector<Job> jobs(800, {.peak = 500_MiB, .duration = 10s});
  const Tally tally = FirstBuild(computer, jobs);
  EXPECT_GT(tally.kernel_kills, 0);
  EXPECT_TRUE(tally.finished);
  EXPECT_LT(tally.time, LowerBound(RecordingOf(jobs, 8), 8, 8_GiB) * 1.15);
}

}  // namespace
}  // namespace headroom::sim
