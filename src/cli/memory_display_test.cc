#include "cli/memory_display.h"

#include <gtest/gtest.h>

#include "base/json.h"

namespace headroom {
namespace {

constexpr int64_t Mebibytes(int64_t count) { return count << 20; }

MemoryLimit TwoGibibyteCgroup() { return {Mebibytes(2048), "/sys/fs/cgroup/memory.max"}; }

TEST(MemoryDisplay, ARetryTakesOneLineAndBlamesMemoryOnlyWhenSure) {
  Setback setback{.output = "a.o",
                  .what_happened = "crashed",
                  .surely_memory = false,
                  .reached_bytes = Mebibytes(700),
                  .next = Setback::Next::kAlone};
  EXPECT_EQ(RetryLine(setback), "ninja: a.o crashed; running it again alone\n");
  setback.what_happened = "was killed (out of memory)";
  setback.surely_memory = true;
  setback.next = Setback::Next::kWithFewerThreads;
  setback.threads = 2;
  EXPECT_EQ(RetryLine(setback),
            "ninja: a.o was killed (out of memory) at 700 MiB; running it again alone, with nvcc "
            "--threads 2\n");
}

TEST(MemoryDisplay, TheSummaryAppearsOnlyIfMemoryMattered) {
  MemorySummary summary{false, Mebibytes(1900), TwoGibibyteCgroup(), 2, 1,
                        75,    "a.o",           Mebibytes(900)};
  EXPECT_EQ(ClosingLines(summary, false), "");
  summary.mattered = true;
  EXPECT_EQ(ClosingLines(summary, true), "");
  EXPECT_EQ(ClosingLines(summary, false),
            "ninja: memory peaked at 1.9 GiB; the limit is 2 GiB (/sys/fs/cgroup/memory.max)\n"
            "ninja: 3 reruns (2 stopped to make room, 1 died) cost 1m15s of work\n"
            "ninja: the heaviest job was a.o (900 MiB); see 'ninja -t memory'\n");
}

TEST(MemoryDisplay, AJobThatCannotFitIsExplainedEvenWhenQuiet) {
  const MemorySummary summary{
      .shortfalls = {{"a.o", "stalled", Mebibytes(1500), Mebibytes(512), TwoGibibyteCgroup()}}};
  EXPECT_EQ(ClosingLines(summary, true),
            "ninja: error: a.o does not fit in memory, even alone: it stalled after reaching 1.5 "
            "GiB\nninja: the limit is 2 GiB (/sys/fs/cgroup/memory.max), of which other processes "
            "held 512 MiB\nninja: to build it, stop other programs, raise the limit, or make the "
            "job smaller (fewer GPU targets, no -g, lower -O, no LTO)\n");
}

TEST(MemoryDisplay, TheStatusLineChangesOnlyOnceAJobHasBeenHeldBack) {
  MemoryDisplay display;
  MemoryStatus status{.used_bytes = Mebibytes(1600), .budget_bytes = Mebibytes(2048)};
  EXPECT_FALSE(display.Update(status));
  EXPECT_EQ(display.StatusSuffix(200), "");
  EXPECT_EQ(display.Placeholder('m'), "1.6 GiB");
  status.waiting = 12;
  EXPECT_TRUE(display.Update(status));
  EXPECT_FALSE(display.Update(status));
  EXPECT_EQ(display.StatusSuffix(200), " [1.6 GiB of 2 GiB, 12 waiting]");
  EXPECT_EQ(display.StatusSuffix(40), " [1.6/2.0G 12 wait]");
  EXPECT_EQ(display.StatusSuffix(20), "");
}

TEST(MemoryDisplay, TheHeartbeatNamesTheOldestJobsFirst) {
  const RunningJob jobs[] = {{1, "b.o", 61, Mebibytes(300), true},
                             {2, "a.o", 3700, Mebibytes(1536)}};
  const MemoryStatus status{Mebibytes(1836), Mebibytes(2048), Mebibytes(2048), 4, jobs};
  EXPECT_EQ(MemoryDisplay::Heartbeat(status, 59s), "");
  EXPECT_EQ(
      MemoryDisplay::Heartbeat(status, 60s),
      "ninja: still running a.o (1h01m, 1.5 GiB), b.o (1m01s, 300 MiB, paused); 4 waiting for "
      "memory (1.8 GiB of 2 GiB in use)\n");
}

TEST(MemoryDisplay, TheHeartbeatSpeaksForOtherNinjas) {
  EXPECT_EQ(MemoryDisplay::Heartbeat({.waiting = 1, .other_builds_bytes = Mebibytes(100)}, 60s),
            "ninja: still waiting for memory; other ninjas' jobs hold 100 MiB\n");
}

TEST(MemoryDisplay, ASpilledJobShowsItsProgressAndWhatWouldHaveBeenEnough) {
  EXPECT_EQ(SpillLine({1, "a.o", Mebibytes(2000), true, TwoGibibyteCgroup(), "/b"}),
            "ninja: a.o needs more than 2 GiB and the limit is 2 GiB (/sys/fs/cgroup/memory.max); "
            "spilling it to /b\n");
  const RunningJob jobs[] = {{1, "a.o", 61, Mebibytes(900), false, Mebibytes(1536), 24}};
  EXPECT_EQ(MemoryDisplay::Heartbeat({.running = jobs}, 60s),
            "ninja: still running a.o (1m01s, 900 MiB, 1.5 GiB on disk, computed for 24s)\n");
  const MemorySummary summary{.mattered = true,
                              .peak_bytes = Mebibytes(900),
                              .spilled = {{"b.o", Mebibytes(2100), Mebibytes(2200)},
                                          {"a.o", Mebibytes(2560), Mebibytes(2670)}}};
  EXPECT_EQ(ClosingLines(summary, false),
            "ninja: memory peaked at 900 MiB\nninja: a.o (2.5 GiB) and 1 other job were spilled to "
            "disk; a limit of 2.7 GiB would have avoided that\n");
}

TEST(Json, AnyBytesMakeAValidString) {
  EXPECT_EQ(JsonString("é😀\"\\\n\1</"), R"("é😀\"\\\n\u0001\u003c/")");
  // A stray byte, an overlong form, a surrogate, and a character that is cut short.
  EXPECT_EQ(JsonString("\xff\xc0\x80\xed\xa0\x80\xe2\x82"),
            R"("\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe2\\x82")");
}

}  // namespace
}  // namespace headroom
