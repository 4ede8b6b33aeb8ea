// Users' stories, and properties of any build, on simulated time and memory.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/text.h"
#include "simulator/families.h"
#include "simulator/test_jobs.h"
#include "simulator/yardsticks.h"

namespace headroom::sim {
namespace {

std::vector<Job> Copies(size_t count, const Job& job) { return {count, job}; }

bool Overlap(const JobTally& a, const JobTally& b) {
  return a.started < b.finished && b.started < a.finished;
}

TEST(Scheduling, WithMemoryToSpareAllOfMinusJRunsAndTheLongestChainStartsFirst) {
  const Computer computer{.cores = 4, .memory = 64_GiB, .max_jobs = 6};
  std::vector<Job> jobs = Copies(40, {.peak = 200_MiB, .duration = 3s});
  jobs[39] = {.peak = 900_MiB, .duration = 20s};
  const Seconds stock = AtFixedJobs(RecordingOf(jobs, 4), 4, 6).time;
  Log log;
  const Tally first = Build(computer, jobs, log);
  EXPECT_EQ(first.most_running, 6);
  EXPECT_NEAR(first.time / stock, 1, 0.001);
  const Tally learned = Build(computer, jobs, log);
  EXPECT_EQ(learned.most_running, 6);
  EXPECT_EQ(learned.jobs[39].started, 0s);
  EXPECT_LT(learned.time, stock * 0.8);
}

TEST(Scheduling, OnAFirstBuildTheLargestSourceStartsFirst) {
  Recording recording = RecordingOf(Copies(20, {.peak = 200_MiB, .duration = 3s}), 2);
  for (RecordedJob& job : recording.jobs) job.input_size = 4_KiB;
  recording.jobs[17].input_size = 400_KiB;
  Log log;
  EXPECT_EQ(Replay(recording, ComputerWith(2, 64_GiB), log).jobs[17].started, 0s);
}

TEST(Scheduling, OneJobAtATimeKeepsNinjasOrder) {
  std::vector<Job> jobs = Copies(3, {.peak = 200_MiB, .duration = 3s});
  jobs[2].duration = 20s;
  Log log;
  Build({.memory = 1_GiB, .max_jobs = 1}, jobs, log);
  const Tally learned = Build({.memory = 1_GiB, .max_jobs = 1}, jobs, log);
  EXPECT_LT(learned.jobs[0].started, learned.jobs[1].started);
  EXPECT_LT(learned.jobs[1].started, learned.jobs[2].started);
}

TEST(Scheduling, SecondBuildOfHeavyLinksParksNothing) {
  const Computer computer{.memory = 8_GiB};
  const auto jobs =
      Copies(2, {.traits = ReadCommand("g++ a.o -o app"), .peak = 6_GiB, .duration = 10s});
  Log log;
  EXPECT_GT(Build(computer, jobs, log).moved, Bytes());  // Nothing is known, so both start.
  const Tally learned = Build(computer, jobs, log);
  EXPECT_TRUE(learned.finished);
  EXPECT_EQ(learned.moved, Bytes());
  EXPECT_EQ(learned.evictions + learned.kernel_kills, 0);
}

TEST(Scheduling, TheOldestJobIsNeverEvicted) {
  const Tally tally = FirstBuild({.cores = 8, .memory = 4_GiB, .max_jobs = 64, .disk = {}},
                                 Copies(20, {.peak = 3_GiB, .duration = 10s}));
  EXPECT_TRUE(tally.finished);
  EXPECT_GT(tally.evictions, 0);
  EXPECT_EQ(tally.jobs[0].attempts, 1);
  EXPECT_EQ(tally.kernel_kills, 0);
}

TEST(Scheduling, CompilersAreEvictedBeforeUnknownCommands) {
  std::vector<Job> jobs = Copies(3, {.peak = 1500_MiB, .duration = 10s});
  jobs[2].traits = ReadCommand("./deploy");
  const Tally tally = FirstBuild({.cores = 4, .memory = 4_GiB, .max_jobs = 4, .disk = {}}, jobs);
  EXPECT_EQ(tally.jobs[2].attempts, 1);
  EXPECT_EQ(tally.kernel_kills, 0);
}

TEST(Scheduling, APinnedJobIsNeitherPausedNorEvicted) {
  std::vector<Job> jobs = Copies(4, {.peak = 1500_MiB, .duration = 10s});
  jobs[3].quirks.hands_off = true;
  const Tally tally = FirstBuild({.cores = 4, .memory = 4_GiB, .max_jobs = 4}, jobs);
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(tally.jobs[3].attempts, 1);
  EXPECT_FALSE(tally.jobs[3].was_paused);
}

TEST(Scheduling, MakesRoomWhenSomethingElseTakesMemory) {
  const Tally tally =
      FirstBuild({.cores = 8, .memory = 8_GiB, .max_jobs = 8, .intrusions = {{4_GiB, 11s}}},
                 Copies(32, {.peak = 900_MiB, .duration = 10s}));
  EXPECT_TRUE(tally.finished);
  EXPECT_EQ(tally.kernel_kills, 0);
}

TEST(Scheduling, JobsThatOnlyWaitRunAtFullWidth) {
  const Job client{.traits = ReadCommand("distcc g++ -c a.cpp"),
                   .peak = 3_MiB,
                   .duration = 5s,
                   .curve = Shape(1000, 1.0),
                   .waits = true};
  const Tally tally = FirstBuild({.memory = 1_GiB, .max_jobs = 200}, Copies(400, client));
  EXPECT_EQ(tally.most_running, 200);
  EXPECT_LT(tally.time, 11s);
}

TEST(Scheduling, AServersCompilersOverlapLikeAnyOthers) {
  const auto jobs =
      Copies(6, {.traits = ReadCommand("sccache g++ -c a.cpp"), .peak = 2200_MiB, .duration = 9s});
  Log log(jobs.size(), JobRecord{.peak = 2200_MiB, .duration = 9s, .mean_share = 0.6});
  const Tally tally = Build({.memory = 4_GiB}, jobs, log);
  EXPECT_EQ(tally.most_running, 2);
  EXPECT_EQ(tally.kernel_kills + tally.evictions, 0);
}

TEST(Scheduling, ShortOfMemoryNoMoreJobsRunThanKeepTheCoresBusy) {
  const Tally tally =
      FirstBuild({.memory = 1_GiB, .max_jobs = 64}, Copies(10, {.peak = 300_MiB, .duration = 5s}));
  EXPECT_EQ(tally.most_running, 2);
}

TEST(Scheduling, AWaveOfUnknownCompilersThatMayNotFitKeepsToTheCores) {
  // Three would fit at four times the first guess, but not all four.
  const Job kernel{.traits = ReadCommand("nvcc -c a.cu"), .peak = 3500_MiB, .duration = 100s};
  const Tally tally = FirstBuild({.memory = 8_GiB, .max_jobs = 64}, Copies(4, kernel));
  EXPECT_EQ(tally.most_running, 2);
  EXPECT_EQ(tally.evictions, 0);
}

TEST(Scheduling, UnknownCompilersThatWaitForAColdDiskKeepToTheCores) {
  const Job kernel{.traits = ReadCommand("nvcc -c a.cu"), .peak = 3500_MiB, .duration = 100s};
  const Tally tally =
      FirstBuild({.memory = 8_GiB, .max_jobs = 64, .cold_until = 2s}, Copies(4, kernel));
  EXPECT_EQ(tally.most_running, 2);
  EXPECT_EQ(tally.evictions, 0);
}

TEST(Scheduling, KnownJobsThatWaitForTheDiskLeaveTheirCoresToOthers) {
  const auto jobs = Copies(8, {.peak = 800_MiB, .duration = 5s});
  Log log(jobs.size(), JobRecord{.peak = 800_MiB, .duration = 5s, .mean_share = 0.75});
  const Tally tally = Build({.memory = 4_GiB, .max_jobs = 64, .cold_until = 2s}, jobs, log);
  EXPECT_GT(tally.most_running, 2);
  EXPECT_EQ(tally.evictions + tally.kernel_kills, 0);
}

TEST(Scheduling, ALargeJobStartsEarlyAndSmallOnesFillTheGap) {
  std::vector<Job> jobs = Copies(40, {.peak = 100_MiB, .duration = 1s});
  jobs.resize(42, {.peak = 3_GiB, .duration = 10s, .curve = {1, 1}, .quirks = {.declared = 3_GiB}});
  const Tally tally = FirstBuild({.cores = 4, .memory = 4_GiB, .max_jobs = 4}, jobs);
  EXPECT_LT(tally.jobs[40].started, 1s);
  EXPECT_FALSE(Overlap(tally.jobs[40], tally.jobs[41]));
  EXPECT_LT(tally.time, 21s);
}

TEST(Scheduling, KnownGiantsAreSpreadOutSoThatSmallJobsKeepTheCoresBusy) {
  std::vector<Job> jobs = Copies(160, {.peak = 200_MiB, .duration = 10s});
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i].duration += 500ms * (i * 7 % 20);
  jobs.resize(163, {.peak = 3700_MiB, .duration = 30s});
  const Computer computer{.cores = 16, .memory = 6400_MiB, .max_jobs = 16};
  Log log;
  Build(computer, jobs, log);
  EXPECT_LT(Build(computer, jobs, log).time, TotalWork(RecordingOf(jobs, 16)) / 16 * 1.08);
}

TEST(Scheduling, OverbookedSmallJobsDoNotKeepALargeOneOut) {
  std::vector<Job> jobs = Copies(150, {.peak = 132_MiB, .duration = 1s});
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i].duration += 100ms * (i * 7 % 20);
  jobs[1] = {.peak = 3165_MiB, .duration = 30s, .inputs = {0}, .quirks = {.declared = 3165_MiB}};
  const Tally tally = FirstBuild({.cores = 12, .memory = 4_GiB, .max_jobs = 12}, jobs);
  EXPECT_LT(tally.jobs[1].started - tally.jobs[0].finished, 4s);
}

TEST(Scheduling, NvccIsNarrowedToTheThreadsThatFitAndThatIsRemembered) {
  const Computer computer{.cores = 4, .memory = 4_GiB, .max_jobs = 1, .disk = {}};
  const auto jobs =
      Copies(3, {.traits = ReadCommand("nvcc --threads 4 -gencode arch=compute_80,code=sm_80 "
                                       "-gencode arch=compute_90,code=sm_90 -c a.cu"),
                 .peak = 3_GiB,
                 .duration = 10s});
  Log log;
  const Tally first = Build(computer, jobs, log);
  EXPECT_TRUE(first.finished);
  EXPECT_EQ(first.jobs[0].attempts, 2);
  EXPECT_EQ(first.jobs[2].attempts, 1);
  EXPECT_EQ(first.jobs[2].threads, 1);
  EXPECT_EQ(Build(computer, jobs, log).kernel_kills, 0);
}

TEST(Scheduling, WithoutADiskAJobThatCannotFitFailsAfterOneRerun) {
  const Tally tally = FirstBuild({.memory = 1_GiB, .disk = {}}, {{.peak = 2_GiB, .duration = 10s}});
  EXPECT_FALSE(tally.finished);
  EXPECT_EQ(tally.jobs[0].attempts, 2);
}

TEST(Scheduling, ALoneJobMayUseTheReserve) {
  EXPECT_TRUE(
      FirstBuild({.memory = 1_GiB}, Copies(3, {.peak = 1020_MiB, .duration = 5s})).finished);
}

TEST(Scheduling, LikeCompilersBuildFasterThanAtTheBestFixedWidth) {
  // In a single build a fixed width can be lucky.
  Seconds stock{};
  Seconds cold{};
  Seconds warm{};
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    const Recording recording = Families().front().Generate(16, seed);
    const Computer computer = ComputerWith(16, 32_GiB);
    Log log;
    const Tally first = Replay(recording, computer, log);
    const Tally learned = Replay(OnAnotherDay(recording, seed), computer, log);
    EXPECT_EQ(first.kernel_kills + learned.kernel_kills + learned.evictions, 0);
    stock += AtBestFixedJobs(recording, 16, 18, 32_GiB).value().time;
    cold += first.time;
    warm += learned.time;
  }
  EXPECT_LT(cold, stock);
  EXPECT_LT(warm, stock * 0.9);
}

int Draw(int low, int high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

Computer AnyComputer() {
  return {.cores = Draw(1, 16),
          .memory = 256_MiB * Draw(1, 32),
          .max_jobs = Draw(1, 64),
          .disk = 200_MiB * Draw(0, 3)};
}

// Any build in which each job fits by itself.
std::vector<Job> AnyBuild(const Computer& computer) {
  const std::vector<Shape> curves = {
      {0, 1}, {0, 1, 1, 1}, {0, 0, 0, 1}, {0, 1, 0.1, 0.8, 0}, {1, 1}};
  const std::vector<std::string> commands = {"g++ -c a.cpp", "g++ a.o -o app", "./script"};
  std::vector<Job> jobs(Draw(1, 24));
  for (size_t i = 0; i < jobs.size(); ++i) {
    Job& job = jobs[i];
    job = {.traits = ReadCommand(commands[Draw(0, 2)]),
           .peak = computer.memory * (Draw(1, Draw(0, 2) == 0 ? 99 : 20) / 100.0),
           .duration = 100ms * Draw(1, 150),
           .curve = curves[Draw(0, 4)],
           .waits = Draw(0, 4) == 0};
    if (i > 0 && Draw(0, 2) == 0) job.inputs.push_back(Draw(0, static_cast<int>(i) - 1));
  }
  return jobs;
}

std::string Describe(const Computer& computer, const std::vector<Job>& jobs, const Tally& tally) {
  std::string text = Concat(computer.cores, " cores, ", FormatBytes(computer.memory), ", -j",
                            computer.max_jobs, "\n");
  for (size_t i = 0; i < jobs.size(); ++i) {
    text += Concat(jobs[i].traits.kind, ": ", FormatBytes(jobs[i].peak), ", ",
                   Fixed(jobs[i].duration.count(), 1), " s, ", tally.jobs[i].attempts,
                   " attempts, last at ", Fixed(tally.jobs[i].started.count(), 1), " s\n");
  }
  return text;
}

TEST(SchedulingProperty, EveryBuildThatFitsEndsWithBoundedRetriesAndWithinItsWidth) {
  EXPECT_TRUE(rc::check([] {
    const Computer computer = AnyComputer();
    const std::vector<Job> jobs = AnyBuild(computer);
    Log log;
    for (int build = 0; build < 2; ++build) {
      const Tally tally = Build(computer, jobs, log);
      RC_LOG() << Describe(computer, jobs, tally);
      RC_ASSERT(tally.finished);
      RC_ASSERT(tally.evictions == 0 || computer.disk == Bytes());
      RC_ASSERT(tally.most_running <= computer.max_jobs);
      // Three evictions, the run alone, and one more if the kernel ends that.
      for (const JobTally& job : tally.jobs) {
        RC_ASSERT(job.attempts <= 5);
      }
    }
  }));
}

TEST(SchedulingProperty, ALargeJobIsNotStarvedByAStreamOfSmallOnes) {
  EXPECT_TRUE(rc::check([] {
    const Computer computer{.cores = Draw(2, 16), .memory = 4_GiB, .max_jobs = Draw(2, 32)};
    std::vector<Job> jobs = Copies(150, {.peak = 1_MiB * Draw(100, 900), .duration = 1s});
    for (Job& job : jobs) job.duration *= Draw(10, 30) / 10.0;
    const Bytes large = 1_MiB * Draw(3000, 4000);
    jobs[1] = {.peak = large, .duration = 30s, .inputs = {0}, .quirks = {.declared = large}};
    const Tally tally = FirstBuild(computer, jobs);
    // It waits only for jobs that were already running, and for those that end before they do.
    RC_ASSERT((tally.jobs[1].started - tally.jobs[0].finished).count() < 15);
  }));
}

TEST(SchedulingProperty, APoolIsOverfilledOnlyByALoneJob) {
  EXPECT_TRUE(rc::check([] {
    Computer computer = AnyComputer();
    const Bytes pool = computer.memory * (Draw(5, 90) / 100.0);
    computer.pools = {{.size = pool}};
    std::vector<Job> jobs = AnyBuild(computer);
    for (Job& job : jobs) {
      job.pool = "pool";
      job.quirks.declared = job.peak;
    }
    const Tally tally = FirstBuild(computer, jobs);
    RC_ASSERT(tally.finished);
    for (size_t i = 0; i < jobs.size(); ++i) {
      Bytes beside;
      for (size_t other = 0; other < jobs.size(); ++other) {
        const JobTally& run = tally.jobs[other];
        const Seconds start = tally.jobs[i].started;
        if (other != i && run.started <= start && start < run.finished) beside += jobs[other].peak;
      }
      RC_ASSERT(beside == Bytes() || beside + jobs[i].peak <= pool);
    }
  }));
}

}  // namespace
}  // namespace headroom::sim
