#include "toolchain/signs.h"

#include <gtest/gtest.h>

#include <vector>

namespace headroom {
namespace {

TEST(Signs, EachMessageHasOneMeaning) {
  using S = OutputSigns;
  const std::pair<bool S::*, std::vector<std::string_view>> cases[] = {
      {&S::killed,
       {"Killed", "./wrap: line 3:  812 Killed                  tool",
        "g++: fatal error: Killed signal terminated program cc1plus",
        "collect2: fatal error: ld terminated with signal 9 [Getötet]",
        "clang: error: unable to execute command: Killed", "make[1]: *** [Makefile:2: a] Error 137",
        "nvcc error   : 'ptxas' died due to signal 9 (Kill signal)", "FAILED: [code=137] a.o",
        "sccache: Compiler killed by signal 9"}},
      {&S::terminated, {"make: *** [Makefile:2: a.o] Terminated"}},
      {&S::crashed,
       {"Segmentation fault (core dumped)", "a.cc:4:1: internal compiler error: Segmentation fault",
        "./wrap: line 1:    12 Segmentation fault      (core dumped) tool"}},
      {&S::bus_error,
       {"Bus error", "collect2: fatal error: ld terminated with signal 7 [Bus error]"}},
      {&S::signalled, {"g++: schwerwiegender Fehler: Signal Getötet hat Programm cc1plus beendet"}},
      {&S::allocation_failed, {"cc1plus: out of memory allocating 8 bytes", "MemoryError"}},
      {&S::disk_full, {"ld: final link failed: No space left on device"}},
      {&S::cannot_fork,
       {"dash: 1: Cannot fork", "bash: fork: retry: Resource temporarily unavailable",
        "zsh:1: fork failed: resource temporarily unavailable",
        "make: /bin/true: Resource temporarily unavailable",
        "gcc: fatal error: cannot execute '/lib/cc1': vfork: Resource temporarily unavailable",
        ("clang: error: unable to execute command: posix_spawn failed: Resource temporarily "
         "unavailable"),
        "  what():  Resource temporarily unavailable", "fork: Resource temporarily unavailable",
        "ccache: error: Failed to fork: Resource temporarily unavailable"}},
      {&S::plain_error, {"g++: error: unrecognized option", "sh: 1: x: not found"}},
      {&S::diagnostic, {"a.cc:1:1: Fehler: Killed"}},
      {nullptr,
       {"AssertionError: expected 0xacc1, got 0", "[ INFO ] Killed 3 stale sessions",
        "FAIL: test_worker: child killed by signal 9 unexpectedly", "    3 | Killed",
        "notes.txt: line 3: Killed in action", "sccache: Compiler killed by signal 99",
        "flock: Resource temporarily unavailable", "a.cc:1:1: warning: memory exhausted"}},
  };
  for (const auto& [expected, outputs] : cases) {
    for (const std::string_view output : outputs) {
      const OutputSigns signs = ReadSigns(output);
      for (const auto& [sign, unused] : cases) {
        EXPECT_EQ(sign != nullptr && signs.*sign, sign != nullptr && sign == expected) << output;
      }
    }
  }
}

}  // namespace
}  // namespace headroom
