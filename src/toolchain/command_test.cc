#include "toolchain/command.h"

#include <gtest/gtest.h>

namespace headroom {
namespace {

TEST(Command, FindsTheRealToolAndItsRole) {
  const struct {
    std::string_view command;
    std::string_view kind;
    Role role;
  } cases[] = {
      {"/usr/bin/c++ -O2 -MD -MT a.c.o -MF a.c.o.d -o a.c.o -c /s/a.cpp", "c++ c++",
       Role::kCompile},
      {"cd /b && A=1 ccache aarch64-linux-gnu-gcc-12 -c a.c", "gcc c", Role::kCompile},
      {"cmake -E env A='x y' --unset=B sccache clang++-14 -c 'a b.cc'", "clang++ c++",
       Role::kCompile},
      {"cmake -E __run_co_compile --tidy=clang-tidy -- g++ -c a.cc", "g++ c++", Role::kCompile},
      {"\"/opt/my cuda/nvcc\" -x cu -c a.cpp -o a.o 2>&1 >log", "nvcc cuda", Role::kCompile},
      {"sh -c 'ulimit -s 9999; nice -n 5 timeout -s KILL 9 g++ a.cc'", "g++ c++", Role::kCompile},
      {"rustc --crate-name a src/lib.rs", "rustc rust", Role::kCompile},
      {": && /usr/bin/c++ a.cc.o b.c.o -o app && :", "c++ link", Role::kLink},
      {"g++ -flto=auto @app.rsp -o app", "g++ lto link", Role::kLink},
      {"g++ -flto -fno-lto a.o", "g++ link", Role::kLink},
      {"x86_64-linux-gnu-ld.gold a.o", "ld.gold link", Role::kLink},
      {": && cmake -E rm -f a.a && llvm-ar-14 qc a.a a.o && ranlib a.a && :", "ar", Role::kArchive},
      {"cd sub && cmake --build . && cmake -E touch stamp", "cmake build", Role::kNestedBuild},
      {"(make -C sub)", "make build", Role::kNestedBuild},
      {"python3.11 -m pip install .", "python build", Role::kNestedBuild},
      {"/usr/bin/python3 -u /tmp/x/gen.py g++ -c", "python gen.py", Role::kOther},
      {"python3 -c 'print(1)'", "python", Role::kOther},
      {"clang-tidy-14 a.cc", "clang-tidy", Role::kOther},
      {"echo 'g++ -c a.cc && x' > out", "echo", Role::kOther},
      {"", "sh", Role::kOther},
      {"env A=1 'unclosed \\", "'unclosed \\", Role::kOther},
  };
  for (const auto& [command, kind, role] : cases) {
    const CommandTraits traits = ReadCommand(command);
    EXPECT_EQ(traits.kind, kind) << command;
    EXPECT_EQ(traits.role, role) << command;
    EXPECT_FALSE(traits.has_other_steps) << command;
  }
}

TEST(Command, NoticesStepsThatMayNotBearRepeating) {
  EXPECT_TRUE(ReadCommand(": && c++ a.o -o app && cd /b && ./upload app").has_other_steps);
  EXPECT_TRUE(ReadCommand("echo ran >> count; gcc -c a.c").has_other_steps);
}

TEST(Command, KnowsWhereTheWorkMayRun) {
  EXPECT_EQ(ReadCommand("ccache g++ -c a.cc").venue, Venue::kOwnTree);
  EXPECT_EQ(ReadCommand("/opt/sccache g++ -c a.cc").venue, Venue::kLocalServer);
  EXPECT_EQ(ReadCommand("sccache g++ a.o -o app").venue, Venue::kOwnTree);
  EXPECT_EQ(ReadCommand("ccache distcc g++ -c a.cc").venue, Venue::kRemote);
  EXPECT_EQ(ReadCommand("distcc -c a.c").venue, Venue::kRemote);
  EXPECT_EQ(ReadCommand("CCACHE_PREFIX=icecc ccache g++ -c a.cc").venue, Venue::kRemote);
  EXPECT_EQ(ReadCommand("/usr/lib/icecc/bin/g++ -c a.cc").venue, Venue::kRemote);
}

}  // namespace
}  // namespace headroom
