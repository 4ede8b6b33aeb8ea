#include "toolchain/command.h"

#include <gtest/gtest.h>

#include "base/text.h"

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
      {"\"/bin/ctest\" --instrument --command-type compile --config  --language C --  cc -c m.c",
       "cc c", Role::kCompile},
      {"ctest --instrument --output l.a -- cmake -E rm -f l.a && ctest --instrument -- ar qc l.a",
       "ar", Role::kArchive},
      {"g++ $(pkg-config --cflags x | tr a b) `flags -c; :` -c a.cc # && ./x", "g++ c++",
       Role::kCompile},
      {"clang-cl-16 /nologo -TP /Foa.cc.obj /c -- a.cc", "clang-cl c++", Role::kCompile},
      {"cmake -E vs_link_exe --manifests -- lld-link a.obj", "lld-link link", Role::kLink},
      {"flang-new-17 -c a.f90", "flang-new fortran", Role::kCompile},
      {"ifort -c a.F", "ifort fortran", Role::kCompile},
      {"nvfortran -c a.cuf", "nvfortran fortran", Role::kCompile},
      {"mpif90 -c a.f90", "mpif90 fortran", Role::kCompile},
      {"/usr/bin/mpicxx.openmpi a.o", "mpicxx link", Role::kLink},
      {"/opt/cray/bin/CC -c a.cc", "CC c++", Role::kCompile},
      {"ftn a.o", "ftn link", Role::kLink},
      {"zig c++ -c a.cc", "zig c++", Role::kCompile},
      {"zig cc a.o", "zig link", Role::kLink},
      {"zig build-exe a.zig", "zig zig", Role::kCompile},
      {"zig build", "zig build", Role::kNestedBuild},
      {"zig fmt a.zig", "zig", Role::kOther},
      {"ld.mold a.o", "ld.mold link", Role::kLink},
      {"cmake -P copy.cmake", "cmake copy.cmake", Role::kOther},
      {"export A=1", "sh", Role::kOther},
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

TEST(Command, SeesCachesBehindTheirLinks) {
  for (const char* cache : {"ccache ", "buildcache ", "sccache ", "/usr/lib/ccache/",
                            "/usr/lib/ccache/bin/", "/usr/lib/sccache/"}) {
    const CommandTraits traits = ReadCommand(std::string(cache) + "g++ -c a.cc");
    EXPECT_TRUE(traits.cached) << cache;
    EXPECT_EQ(traits.venue, Contains(cache, "sccache") ? Venue::kLocalServer : Venue::kOwnTree);
  }
  EXPECT_FALSE(ReadCommand("/src/ccache/tools/g++ -c a.cc").cached);
  const auto cached_on = [](const char* path, std::string_view command) {
    return ReadCommand(command, {.variable = [&](auto) { return path; }}).cached;
  };
  EXPECT_TRUE(cached_on("/opt/bin:/usr/lib/ccache/:/usr/bin", "g++ -c a.cc"));
  EXPECT_FALSE(cached_on("/usr/bin:/usr/lib/ccache", "g++ -c a.cc"));
  EXPECT_FALSE(cached_on("/usr/lib/ccache:/usr/bin", "/usr/bin/g++ -c a.cc"));
}

TEST(Command, GuessesByToolAndRole) {
  EXPECT_EQ(ReadCommand("protoc a.proto").first_guess, 48_MiB);
  EXPECT_EQ(ReadCommand("g++ -c a.cc").first_guess, 320_MiB);
  EXPECT_EQ(ReadCommand("distcc g++ -c a.cc").first_guess, 48_MiB);
  EXPECT_EQ(ReadCommand("distcc g++ a.o").first_guess, 400_MiB);
  EXPECT_EQ(ReadCommand("g++ -flto a.o").first_guess, 1_GiB);
  EXPECT_EQ(ReadCommand("nvcc -c a.cu").first_guess, 640_MiB);
}

TEST(Command, FindsItsOwnLimits) {
  EXPECT_EQ(ReadCommand("xvfb-run /bin/timeout -s KILL 1.5m ./check").own_timeout, 90s);
  EXPECT_EQ(ReadCommand("./check --timeout 5").own_timeout, 0s);
  EXPECT_TRUE(ReadCommand("ulimit -v 9999; g++ -c a.cc").own_memory_limit);
  EXPECT_TRUE(ReadCommand("prlimit --as=9999 g++ -c a.cc").own_memory_limit);
  EXPECT_FALSE(ReadCommand("ulimit -s 9999; g++ -v -c a.cc").own_memory_limit);
}

TEST(Command, KnowsProgramsByTheirPathsAndKernelNames) {
  const std::pair<Role, std::string_view> cases[] = {
      {Role::kCompile,
       "cc1 /usr/lib/gcc/12/cc1plus cicc ptxas cudafe++ f951 as clang++-14 rustc "
       "/bin/aarch64-linux-gnu-g++-12 x86_64-linux-gn arm-none-eabi-g"},
      {Role::kLink, "ld ld.lld-14 ld.mold collect2 lto1 lto1-ltrans clang-linker-wr avr-ld"},
      {Role::kArchive, "ar llvm-ar-14"},
      {Role::kNestedBuild, "make cargo b2"},
      {Role::kOther, "sh python3 cmake ccache clang-tidy-14 my-linux-tool a-very-long-nam /"},
  };
  for (const auto& [role, names] : cases) {
    for (const auto name : Split(names, " ")) EXPECT_EQ(RoleOfProgram(name), role) << name;
  }
  EXPECT_EQ(RoleOfProgram(""), Role::kOther);
}

}  // namespace
}  // namespace headroom
