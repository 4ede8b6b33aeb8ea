#include "host/signals.h"

#include <gtest/gtest.h>

#include <csignal>

namespace headroom {
namespace {

TEST(ExitOf, AShellsCodeTellsTheSameCauseAsTheSignal) {
  for (const int signal : {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGSEGV, SIGBUS}) {
    const Exit direct = ExitOf(0, signal);
    const Exit told = ExitOf(128 + signal, 0);
    EXPECT_NE(direct.cause, Exit::Cause::kOwn);
    EXPECT_EQ(direct.cause, told.cause);
    EXPECT_EQ(direct.code, told.code);
    EXPECT_TRUE(direct.is_direct && !told.is_direct);
  }
  EXPECT_EQ(ExitOf(0, SIGKILL).code, Exit::kKilledCode);
  EXPECT_EQ(ExitOf(9, 0).cause, Exit::Cause::kOwn);
  EXPECT_TRUE(ExitOf(0, 0).succeeded());
  EXPECT_FALSE(ExitOf(0, SIGABRT).succeeded());
}

}  // namespace
}  // namespace headroom
