#include "governor/verdict.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

namespace headroom {
namespace {

struct Failure {
  std::string_view command;
  int code;
  std::string_view output;
};

Verdict Judge(const Evidence& evidence) { return Judge(evidence, Tuning()); }

Evidence CalmAttempt(const Failure& failure) {
  using Cause = Exit::Cause;
  const std::map<int, Cause> causes = {{135, Cause::kBusError},
                                       {137, Cause::kKilled},
                                       {139, Cause::kCrashed},
                                       {143, Cause::kTerminated}};
  return {.exit_code = failure.code,
          .cause = causes.contains(failure.code) ? causes.at(failure.code) : Cause::kOwn,
          .traits = ReadCommand(failure.command),
          .signs = ReadSigns(failure.output),
          .silent = failure.output.empty(),
          .had_company = true,
          .peak = 500_MiB,
          .duration = 5s};
}

Evidence AttemptBesideKill(const Failure& failure) {
  Evidence attempt = CalmAttempt(failure);
  attempt.kernel_killed = true;
  attempt.memory_was_short = attempt.memory_was_low = true;
  return attempt;
}

TEST(Judge, EveryFormOfKillIsMemoryIfTheKernelCountedOneAndIsRerunOnceIfNot) {
  const Failure kills[] = {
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
  };
  for (const Failure& failure : kills) {
    SCOPED_TRACE(failure.output);
    Evidence counted = AttemptBesideKill(failure);
    EXPECT_EQ(Judge(counted).what_happened, "was killed (out of memory)");

    Evidence calm = CalmAttempt(failure);
    EXPECT_EQ(Judge(calm).blame, Blame::kUnsure);
    EXPECT_THAT(Judge(calm).what_happened, testing::Not(testing::HasSubstr("memory")));
  }
}

TEST(Judge, WhatATestPrintsAboutDyingCountsOnlyBesideEvidenceOfMemory) {
  const Failure killed{"./wrap", 1, "./wrap: line 3:  812 Killed                  tool\n"};
  EXPECT_EQ(Judge(CalmAttempt(killed)).blame, Blame::kJob);
  EXPECT_EQ(Judge(CalmAttempt({"./test", 139, "Segmentation fault\n"})).blame, Blame::kJob);
  EXPECT_EQ(Judge(AttemptBesideKill(killed)).blame, Blame::kMemory);
  Evidence wrapper = CalmAttempt(killed);
  wrapper.ran_compiler = true;
  EXPECT_EQ(Judge(wrapper).blame, Blame::kUnsure);
}

TEST(Judge, AFailureAfterAPauseMayBeOursUnlessACompilerRejectedItsInput) {
  Evidence test = CalmAttempt({"./test", 1, "timed out\n"});
  Evidence compile = CalmAttempt({"g++ -c a.cc", 1, "a.cc:1:1: error: expected ';'\n"});
  test.was_paused = compile.was_paused = true;
  EXPECT_EQ(Judge(test).blame, Blame::kPause);
  EXPECT_EQ(Judge(compile).blame, Blame::kJob);
}

TEST(Judge, ABusErrorIsTheDisksEvenBesideAKill) {
  const Failure link{"g++ a.o", 1,
                     "collect2: fatal error: ld terminated with signal 7 [Bus error]"};
  EXPECT_EQ(Judge(CalmAttempt(link)).blame, Blame::kDisk);
  EXPECT_EQ(Judge(AttemptBesideKill(link)).blame, Blame::kDisk);
}

TEST(Judge, AFailureToForkIsRerunOnlyUnderALimitAndInCompany) {
  Evidence attempt = CalmAttempt({"./script", 2, "/bin/sh: 1: Cannot fork\n"});
  EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
  attempt.processes_limited = true;
  EXPECT_EQ(Judge(attempt).blame, Blame::kProcesses);
  attempt.had_company = false;
  EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
}

TEST(Judge, APlainErrorIsNotBlamedOnSomeoneElsesKill) {
  const Failure errors[] = {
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
  for (const Failure& failure : errors) {
    EXPECT_EQ(Judge(CalmAttempt(failure)).blame, Blame::kJob) << failure.output;
    EXPECT_EQ(Judge(AttemptBesideKill(failure)).blame, Blame::kJob) << failure.output;
  }
}

TEST(Judge, AWrappersWordForAKillDoesNotOutweighTheKernel) {
  Evidence wrapper = AttemptBesideKill({"./wrapper", 1, "wrapper: error: the optimiser failed\n"});
  EXPECT_NE(Judge(wrapper).blame, Blame::kJob);
  wrapper.lost_process = true;
  EXPECT_EQ(Judge(wrapper).blame, Blame::kMemory);
}

TEST(Judge, AnUnexplainedFailureBesideAKillIsRerunUnlessItWasTooSmallToBeTheVictim) {
  EXPECT_EQ(Judge(AttemptBesideKill({"g++ -c a.cc", 1, "a.cc:1:1: Fehler: x"})).blame,
            Blame::kUnsure);
  Evidence script = AttemptBesideKill({"./script", 2, ""});
  EXPECT_EQ(Judge(script).blame, Blame::kUnsure);
  script.had_company = false;
  EXPECT_EQ(Judge(script).blame, Blame::kMemory);
  script.peak = 1_MiB;
  EXPECT_EQ(Judge(script).blame, Blame::kJob);

  Evidence bystander = AttemptBesideKill({"exit 137", 137, ""});
  bystander.peak = 1_MiB;
  EXPECT_EQ(Judge(bystander).what_happened, "was killed (exit code 137)");

  Evidence client = AttemptBesideKill({"sccache g++ -c a.cc", 2, "sccache: error: no reply"});
  client.peak = 1_MiB;
  client.served = true;
  EXPECT_EQ(Judge(client).blame, Blame::kMemory);
}

TEST(Judge, FailedAllocationsCountWhenMemoryIsShort) {
  for (const std::string_view output :
       {"virtual memory exhausted: Cannot allocate memory", "LLVM ERROR: out of memory\nAborted",
        "a.cu(7): catastrophic error: out of memory", "memory allocation of 32768 bytes failed",
        "terminate called after throwing an instance of 'std::bad_alloc'", "MemoryError"}) {
    Evidence attempt = CalmAttempt({"tool", 1, output});
    EXPECT_EQ(Judge(attempt).blame, Blame::kJob) << output;
    attempt.allocations_limited = true;
    EXPECT_EQ(Judge(attempt).blame, Blame::kAllocationLimit) << output;
    attempt.memory_was_short = attempt.memory_was_low = true;
    EXPECT_EQ(Judge(attempt).blame, Blame::kMemory) << output;
  }
  EXPECT_EQ(Judge(CalmAttempt({"./check", 1, "expected \"out of memory\""})).blame, Blame::kJob);
}

TEST(Judge, ACrashInACrowdIsRerunOnce) {
  const Failure crashes[] = {
      {"nvcc -t4 -c a.cu", 255, "Segmentation fault (core dumped)\n"},
      {"nvcc -c a.cu", 11,
       "nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)"},
      {"g++ -c a.cc", 1, "a.cc:4:1: internal compiler error: Segmentation fault\n"},
      {"clang++ -c a.cc", 139, ""},
  };
  for (const Failure& failure : crashes) {
    SCOPED_TRACE(failure.output);
    Evidence attempt = CalmAttempt(failure);
    EXPECT_EQ(Judge(attempt).blame, Blame::kUnsure);
    attempt.had_company = false;
    EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
    attempt.memory_was_short = attempt.memory_was_low = true;
    EXPECT_EQ(Judge(attempt).blame, Blame::kUnsure);
  }
  Evidence small = CalmAttempt({"./generate", 139, ""});
  small.peak = 2_MiB;
  EXPECT_EQ(Judge(small).blame, Blame::kJob);
}

TEST(Judge, AnOutsidersSignalCountsOnlyWhileMemoryIsLow) {
  Evidence attempt = CalmAttempt({"tool", 0, ""});
  attempt.cause = Exit::Cause::kTerminated;
  attempt.is_direct = true;
  EXPECT_EQ(Judge(attempt).blame, Blame::kJob);
  attempt.memory_was_low = true;
  EXPECT_EQ(Judge(attempt).blame, Blame::kMemory);
  attempt.cause = Exit::Cause::kKilled;
  EXPECT_EQ(Judge(attempt).blame, Blame::kMemory);
}

TEST(Judge, ACommandsOwnTimeoutIsPlainOnceItHasRunOut) {
  EXPECT_EQ(Judge(CalmAttempt({"timeout -s KILL 4.5 tool", 137, "Killed\n"})).blame, Blame::kJob);
  EXPECT_EQ(Judge(CalmAttempt({"timeout -s 9 1m tool", 137, ""})).blame, Blame::kUnsure);
  EXPECT_EQ(Judge(AttemptBesideKill({"timeout 2 tool", 124, ""})).blame, Blame::kUnsure);
}

}  // namespace
}  // namespace headroom
