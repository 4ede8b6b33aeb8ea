#include "governor/judge.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

namespace headroom {
namespace {

struct Report {
  std::string_view command;
  int code;
  std::string_view output;
};

FailedAttempt CalmAttempt(const Report& report) {
  return {.exit_code = report.code,
          .command = report.command,
          .output = report.output,
          .traits = ReadCommand(report.command),
          .kernel_killed = false,
          .had_company = true,
          .peak = 500_MiB,
          .duration = 5s};
}

FailedAttempt AttemptBesideKill(const Report& report) {
  FailedAttempt attempt = CalmAttempt(report);
  attempt.kernel_killed = true;
  attempt.memory_was_short = true;
  return attempt;
}

TEST(Judge, EveryFormOfKillIsMemoryIfTheKernelCountedOneAndIsRerunOnceIfNot) {
  const Report kills[] = {
      {"./tool", 137, ""},
      {"g++ -c a.cc", 1,
       "a.cc:1:2: warning: unused\n\33[01m\33[Kg++:\33[m\33[K fatal error: \33[m\33[KKilled signal "
       "terminated program cc1plus\ncompilation terminated.\n"},
      {"g++ -c a.cc", 4, "g++: internal compiler error: Killed (program cc1plus)\n"},
      {"g++ -c a.cc", 1,
       "g++: schwerwiegender Fehler: Signal Getötet hat Programm cc1plus beendet"},
      {"g++ -c a.cc", 1, "g++: fatal error: Processus arrêté signal terminated program as\n"},
      {"g++ -flto a.o", 1,
       "g++: fatal error: Killed signal terminated program lto1\nld: error: lto-wrapper failed\n"},
      {"g++ a.o", 1, "collect2: fatal error: ld terminated with signal 9 [Getötet]\n"},
      {"clang++ a.o", 254, "clang: error: unable to execute command: Killed\n"},
      {"ccache clang++ -c a.cc", 255, ""},
      {"nvcc -t4 -c a.cu", 255, "Killed\n"},
      {"nvcc -c a.cu", 9, "nvcc error   : 'ptxas' died due to signal 9 (Kill signal)\n"},
      {"sccache g++ -c a.cc", 254, "sccache: Compiler killed by signal 9\n"},
      {"cargo build", 101, "process didn't exit successfully: `rustc` (signal: 9, SIGKILL: kill)"},
      {"make", 2, "make: *** [Makefile:2: a.o] Killed\n"},
      {"./wrap", 1, "./wrap: line 3:  812 Killed                  tool\n"},
  };
  for (const Report& report : kills) {
    SCOPED_TRACE(report.output);
    FailedAttempt counted = AttemptBesideKill(report);
    EXPECT_EQ(Judge(counted).reason, "was killed (out of memory)");
    counted.was_rerun_alone = true;
    EXPECT_EQ(Judge(counted).blame, Blame::kMemory);

    FailedAttempt calm = CalmAttempt(report);
    EXPECT_EQ(Judge(calm).blame, Blame::kAmbiguous);
    EXPECT_THAT(Judge(calm).reason, testing::Not(testing::HasSubstr("memory")));
    calm.was_rerun_alone = true;
    EXPECT_EQ(Judge(calm).blame, Blame::kJob);
  }
}

TEST(Judge, APlainErrorIsNotBlamedOnSomeoneElsesKill) {
  const Report errors[] = {
      {"g++ -c a.cc", 1, "a.cc:1:10: fatal error: x.h: No such file or directory\n"},
      {"g++ -c a.cc", 1,
       "a.cc:1:2: error: #error virtual memory exhausted\n    1 | #error virtual memory exhausted"},
      {"clang++ -c a.cc", 1, "a.cc:1:1: error: unknown type name 'Killed'\nKilled\n^\n"},
      {"nvcc -t4 -c a.cu", 255, "a.cu(3): error: identifier is undefined\n  Killed\n  ^\n"},
      {"nvcc -t4 -c a.cu", 255, "ptxas error   : Entry function uses too much shared data\n"},
      {"g++ a.o", 1, "a.cc:(.text+0x5): undefined reference to `f'\n"},
      {"g++ -c a.cc", 1, "g++: error: unrecognized command-line option '-x'\n"},
      {"g++ -c a.cc", 1, "a.cc:9:1: fatal error: error writing to a.s: No space left on device\n"},
      {"clang++ a.o", 135, "ld.lld: No space left on device\nBus error\n"},
      {"ulimit -v 99999; g++ -c a.cc", 1, "virtual memory exhausted: Cannot allocate memory\n"},
      {"missing", 127, "/bin/sh: 1: missing: not found\n"},
  };
  for (const Report& report : errors) {
    EXPECT_EQ(Judge(CalmAttempt(report)).blame, Blame::kJob) << report.output;
    EXPECT_EQ(Judge(AttemptBesideKill(report)).blame, Blame::kJob) << report.output;
  }
}

TEST(Judge, AnUnexplainedFailureBesideAKillIsRerunUnlessItWasTooSmallToBeTheVictim) {
  EXPECT_EQ(Judge(AttemptBesideKill({"g++ -c a.cc", 1, "a.cc:1:1: Fehler: x"})).blame,
            Blame::kAmbiguous);
  FailedAttempt script = AttemptBesideKill({"./script", 2, ""});
  EXPECT_EQ(Judge(script).blame, Blame::kAmbiguous);
  script.had_company = false;
  EXPECT_EQ(Judge(script).blame, Blame::kMemory);
  script.peak = 1_MiB;
  EXPECT_EQ(Judge(script).blame, Blame::kJob);

  FailedAttempt bystander = AttemptBesideKill({"exit 137", 137, ""});
  bystander.peak = 1_MiB;
  EXPECT_EQ(Judge(bystander).reason, "was killed (exit code 137)");

  FailedAttempt client = AttemptBesideKill({"sccache g++ -c a.cc", 2, "sccache: error: no reply"});
  client.peak = 1_MiB;
  EXPECT_EQ(Judge(client).blame, Blame::kMemory);
}

TEST(Judge, FailedAllocationsCountWhenMemoryIsShort) {
  for (const std::string_view output :
       {"virtual memory exhausted: Cannot allocate memory", "LLVM ERROR: out of memory\nAborted",
        "a.cu(7): catastrophic error: out of memory", "memory allocation of 32768 bytes failed",
        "terminate called after throwing an instance of 'std::bad_alloc'", "MemoryError"}) {
    FailedAttempt attempt = CalmAttempt({"tool", 1, output});
    EXPECT_EQ(Judge(attempt).blame, Blame::kAmbiguous) << output;
    attempt.memory_was_short = true;
    EXPECT_EQ(Judge(attempt).blame, Blame::kMemory) << output;
  }
  EXPECT_EQ(Judge(CalmAttempt({"./check", 1, "expected \"out of memory\""})).blame, Blame::kJob);
}

TEST(Judge, ACrashInACrowdIsRerunOnce) {
  const Report crashes[] = {
      {"nvcc -t4 -c a.cu", 255, "Segmentation fault (core dumped)\n"},
      {"nvcc -c a.cu", 11,
       "nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)"},
      {"g++ -c a.cc", 1, "a.cc:4:1: internal compiler error: Segmentation fault\n"},
      {"clang++ -c a.cc", 139, ""},
  };
  for (const Report& report : crashes) {
    SCOPED_TRACE(report.output);
    FailedAttempt attempt = CalmAttempt(report);
    EXPECT_EQ(Judge(attempt).blame, Blame::kAmbiguous);
    attempt.had_company = false;
    EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
    attempt.memory_was_short = true;
    EXPECT_EQ(Judge(attempt).blame, Blame::kAmbiguous);
    attempt.was_rerun_alone = true;
    EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
  }
  FailedAttempt small = CalmAttempt({"./generate", 139, ""});
  small.peak = 2_MiB;
  EXPECT_EQ(Judge(small).blame, Blame::kJob);
}

TEST(Judge, AnOutsidersSignalCountsOnlyWhileMemoryIsShort) {
  FailedAttempt attempt = CalmAttempt({"tool", 0, ""});
  attempt.kernel_killed.reset();
  attempt.signal = SIGTERM;
  EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
  attempt.memory_was_short = true;
  EXPECT_EQ(Judge(attempt).blame, Blame::kMemory);
  attempt.signal = SIGKILL;
  EXPECT_EQ(Judge(attempt).blame, Blame::kMemory);
}

TEST(Judge, ACommandsOwnTimeoutIsPlainOnceItHasRunOut) {
  EXPECT_EQ(Judge(CalmAttempt({"timeout -s KILL 4.5 tool", 137, "Killed\n"})).blame, Blame::kJob);
  EXPECT_EQ(Judge(CalmAttempt({"timeout -s 9 1m tool", 137, ""})).blame, Blame::kAmbiguous);
  EXPECT_EQ(Judge(AttemptBesideKill({"timeout 2 tool", 124, ""})).blame, Blame::kAmbiguous);
}

}  // namespace
}  // namespace headroom
