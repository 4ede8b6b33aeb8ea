#include "toolchain/outline.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace headroom {
namespace {

TEST(Outline, KeepsWhatAGuessGoesBy) {
  for (const char* command :
       {"ccache g++ -c a.cc", "clang++ -flto a.o -o app && ./sign app", "distcc gcc -c a.c",
        "sccache nvcc -t4 -gencode arch=compute_80,code=sm_80 -arch=sm_90 -c a.cu",
        "gfortran -c a.f90", "python3 tools/gen.py", "cmake --build sub", "ar rcs a.a a.o"}) {
    SCOPED_TRACE(command);
    const CommandTraits before = ReadCommand(command);
    const CommandTraits after = ReadOutline(OutlineOf(before));
    EXPECT_EQ(after.kind, before.kind);
    EXPECT_EQ(after.role, before.role);
    EXPECT_EQ(after.venue, before.venue);
    EXPECT_EQ(after.cached, before.cached);
    EXPECT_EQ(after.is_restartable(), before.is_restartable());
    EXPECT_EQ(after.first_guess, before.first_guess);
    EXPECT_EQ(after.Threads(64), before.Threads(64));
  }
}

TEST(Outline, HoldsNoArgument) {
  for (const char* command :
       {"KEY=hunter2 g++ -DKEY=hunter2 -c a.cc", "g++ -x hunter2 -c a", "sign hunter2",
        "node --token hunter2 a.js", "python3 -X key=hunter2.py a.py", "sh -c 'sign hunter2'",
        "'sign --key hunter2'", "curl https://me:hunter2@localhost/", "a.b=hunter2 sign"}) {
    EXPECT_FALSE(Contains(OutlineOf(ReadCommand(command)), "hunter2")) << command;
  }
}

}  // namespace
}  // namespace headroom
