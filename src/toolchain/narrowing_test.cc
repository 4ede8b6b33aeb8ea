#include "toolchain/narrowing.h"

#include <gtest/gtest.h>

#include <map>

#include "base/text.h"

namespace headroom {
namespace {

// Variables and files, by name.
using Named = std::map<std::string, std::string, std::less<>>;

Surroundings Around(const Named& named) {
  const auto find = [named](std::string_view name) {
    const auto found = named.find(name);
    return found == named.end() ? "" : found->second;
  };
  return {find, find};
}

// The narrowed command after its variables, or "no".
std::string Narrowed(std::string_view command, const Named& named = {}, bool saw_nvcc = false) {
  const std::optional<Narrowing> narrowing = Narrow(command, Around(named), 2, saw_nvcc);
  if (!narrowing) return "no";
  std::string text;
  for (const std::string& variable : narrowing->variables) text += Concat('[', variable, "] ");
  return text + narrowing->command;
}

const std::string kAppend = "NVCC_APPEND_FLAGS";
const std::string kPrepend = "NVCC_PREPEND_FLAGS";

TEST(Narrowing, LowersTheCountWhereverItIsSet) {
  const struct {
    std::string_view command;
    Named named;
    int threads;  // On 8 processors.
    std::string_view narrowed;
  } cases[] = {
      {"nvcc -arch=all --threads 4", {}, 4, "nvcc -arch=all --threads 2"},
      {"nvcc -arch all '--threads=16' -time", {}, 12, "nvcc -arch all '--threads=2' -time"},
      {"nvcc -arch=all -t0", {}, 8, "nvcc -arch=all -t2"},
      {"nvcc -arch=all -t=1 -t 3 -t4", {}, 4, "nvcc -arch=all -t=1 -t 2 -t2"},
      {"nvcc -arch=all -t4 --threads 1", {}, 1, "no"},
      {"nvcc -arch=all -Xcompiler -t4", {}, 1, "no"},
      {"nvcc -arch=all -t many", {}, 1, "no"},
      {"nvcc -arch=all", {}, 1, "no"},
      {"nvcc -arch=all -t $(nproc) >log", {}, 8, "nvcc -arch=all -t $(nproc) --threads=1 >log"},
      {"sh -c \"nvcc -arch=all -t4\"", {}, 4, "sh -c \"nvcc -arch=all -t2\""},
      {"nvcc -arch=all -t1 && nvcc -arch=all -t4",
       {},
       4,
       "nvcc -arch=all -t1 && nvcc -arch=all -t2"},
      {"nvcc -c",
       {{kAppend, "-arch=all -t 4 -g"}},
       4,
       "[NVCC_APPEND_FLAGS=-arch=all -t 2 -g] nvcc -c"},
      {"nvcc -arch=all -t4", {{kAppend, "-t1"}}, 1, "no"},
      {"nvcc -arch=all", {{kPrepend, "-t4"}}, 4, "[NVCC_PREPEND_FLAGS=-t2] nvcc -arch=all"},
      {"nvcc -arch=all -t1", {{kPrepend, "-t4"}}, 1, "no"},
      {"NVCC_APPEND_FLAGS='-t 4' nvcc -arch=all",
       {{kAppend, "-t1"}},
       4,
       "NVCC_APPEND_FLAGS='-t 2' nvcc -arch=all"},
      {"export A=1 NVCC_APPEND_FLAGS=-t\\ 4; nvcc -arch=all",
       {},
       4,
       "export A=1 NVCC_APPEND_FLAGS=-t\\ 2; nvcc -arch=all"},
      {"cmake -E env \"NVCC_APPEND_FLAGS=-t4\" nvcc -arch=all",
       {},
       4,
       "cmake -E env \"NVCC_APPEND_FLAGS=-t2\" nvcc -arch=all"},
      {"NVCC_APPEND_FLAGS=-t4 true; nvcc -arch=all", {}, 1, "no"},
      {"NVCC_APPEND_FLAGS=\"-g $NVCC_APPEND_FLAGS\" nvcc -arch=all",
       {{kAppend, "-t4"}},
       4,
       "NVCC_APPEND_FLAGS=\"-g $NVCC_APPEND_FLAGS --threads=2\" nvcc -arch=all"},
      {"cd d && nvcc -optf a,/b 2>&1 | cat",
       {{"d/a", "-arch=all\n"}, {"/b", "\"-t\" 4\r\n"}},
       4,
       "cd d && nvcc -optf a,/b --threads=2 2>&1 | cat"},
      {"nvcc -t4 --options-file=a", {{"a", "-arch=all -optf b"}, {"b", "-t1"}}, 1, "no"},
      {"nvcc -optf a", {{"a", "-optf a"}}, 1, "no"},
      {"NVCC_APPEND_FLAGS=-optf=a nvcc -arch=all",
       {{"a", "-t4"}},
       4,
       "NVCC_APPEND_FLAGS=-optf=a\\ --threads=2 nvcc -arch=all"},

      {"c++ '-flto=thin' a.o", {}, 8, "c++ -flto-jobs=2 '-flto=thin' a.o"},
      {"clang -flto=thin -c a.c", {}, 1, "no"},
      {"clang -flto=auto a.o", {}, 1, "no"},
      {"clang -flto=thin -flto-jobs=4", {}, 4, "clang -flto=thin -flto-jobs=2"},
      {"clang -flto=thin -Wl,-x,--thinlto-jobs=all,-y",
       {},
       8,
       "clang -flto=thin -Wl,-x,--thinlto-jobs=2,-y"},
      {"clang -flto=thin -Wl,-plugin-opt,jobs=1", {}, 1, "no"},
      {"clang -flto=thin -Wl,--threads=1", {}, 1, "no"},
      {"clang -flto=thin -Xlinker -plugin-opt=jobs=3 -Wl,--threads=1",
       {},
       3,
       "clang -flto=thin -Xlinker -plugin-opt=jobs=2 -Wl,--threads=1"},
      {"clang -flto=thin @a",
       {{"a", "-Wl,--thinlto-jobs=4"}},
       4,
       "clang -flto=thin @a -Wl,-plugin-opt=jobs=2"},

      {"c++ -flto=auto a.o",
       {{"MAKE", "gmake"}},
       8,
       "[MAKE=env sh -c 'exec \"$@\" -j2' sh gmake] c++ -flto=auto a.o"},
      {"g++ -flto=auto a.o && ./sign",
       {},
       8,
       "[GNUMAKEFLAGS=--eval=.NOTPARALLEL:] g++ -flto=auto a.o && ./sign"},
      {"g++ -flto=4 a.o", {}, 4, "[GNUMAKEFLAGS=--eval=.NOTPARALLEL:] g++ -flto=4 a.o"},
      {"MAKE=gmake g++ -flto=auto a.o", {}, 8, "no"},
      {"g++ -flto=2 a.o", {}, 2, "no"},
      {"g++ -flto=4 -fno-lto a.o", {}, 1, "no"},
      {"g++ -flto=auto -t4 -c a.cc", {}, 1, "no"},
      {"ld.lld --threads=8 a.o", {}, 1, "no"},
      {"hipcc -parallel-jobs=4 --offload-arch=gfx90a,gfx942 --offload-arch=gfx900 -c a.hip",
       {},
       3,
       "no"},
  };
  for (const auto& [command, named, threads, narrowed] : cases) {
    EXPECT_EQ(ReadCommand(command, Around(named)).Threads(8), threads) << command;
    EXPECT_EQ(Narrowed(command, named), narrowed);
  }
}

TEST(Narrowing, NvccHasAThreadForEachArchitectureAtMost) {
  const CommandTraits traits = ReadCommand(
      "nvcc -t 0 -gencode arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80 "
      "\"--generate-code=arch=compute_90,code=[compute_90,sm_90]\" -arch=sm_90 "
      "-gencode code=sm_86,arch=compute_86 -c a.cu");
  EXPECT_EQ(traits.Threads(64), 3);
  EXPECT_EQ(traits.Threads(2), 2);
  EXPECT_EQ(ReadCommand("nvcc --threads 8 -c a.cu").Threads(64), 1);
}

TEST(Narrowing, KeepsTheKeyInACache) {
  EXPECT_EQ(Narrowed("ccache nvcc -c", {{kAppend, "-t4"}}),
            "[NVCC_APPEND_FLAGS=-t2] ccache nvcc -c");
  EXPECT_EQ(Narrowed("ccache nvcc -t4 -c"), "no");
  EXPECT_EQ(Narrowed("ccache nvcc -t4 -c", {{kAppend, "-t4"}}), "no");
  EXPECT_EQ(Narrowed("ccache nvcc -c", {{kPrepend, "-t3"}, {kAppend, "-t4"}}), "no");
  EXPECT_EQ(Narrowed("ccache ./wrap -c", {}, true), "no");
  EXPECT_EQ(Narrowed("ccache clang -flto=thin a.o"), "ccache clang -flto-jobs=2 -flto=thin a.o");
}

TEST(Narrowing, AScriptMayHaveAskedForOneThread) {
  EXPECT_EQ(Narrowed("./wrap -t4"), "no");
  EXPECT_EQ(Narrowed("./wrap -t4", {{kAppend, "-g"}}, true),
            "[NVCC_APPEND_FLAGS=-g --threads=1] ./wrap -t4");
  EXPECT_EQ(Narrow("./wrap", {}, 3, true).value_or(Narrowing{.threads = 0}).threads, 1);
  EXPECT_EQ(Narrowed("./wrap", {{kAppend, "-t4"}}, true), "[NVCC_APPEND_FLAGS=-t2] ./wrap");
  EXPECT_EQ(Narrowed("./wrap", {{kAppend, "-t1"}}, true), "no");
  EXPECT_EQ(Narrowed("nvcc -t4 && ./post", {}, true), "nvcc -t2 && ./post");
}

TEST(Narrowing, OnlyItsOwnWarningsAreDropped) {
  const auto warning = [](const std::string& option) {
    return "nvcc warning : incompatible redefinition for option '" + option +
           "', the last value of this option was used\n";
  };
  std::string output = warning("threads") + warning("std") + warning("threads") + "a.cu(1): x";
  DropNarrowingWarnings(output);
  EXPECT_EQ(output, warning("std") + "a.cu(1): x");
}

TEST(Narrowing, TemporariesAreKnownByTheirOwnersPid) {
  const int pids[] = {7, 0x1a2b};
  EXPECT_TRUE(IsTemporaryOf("tmpxft_00001a2b_00000000-6_a.ptx", pids));
  EXPECT_FALSE(IsTemporaryOf("tmpxft_00001a2c_00000000-6_a.ptx", pids));
  EXPECT_FALSE(IsTemporaryOf("notes_00000007", pids));
}

}  // namespace
}  // namespace headroom
