#include "platform/jobserver.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>

#include "base/text.h"

namespace headroom {
namespace {

std::string JobserverIn(std::string_view makeflags) {
  const auto address = FindJobserver(makeflags);
  if (!address.ok()) return address.error().message;
  if (!address->has_value()) return "none";
  const auto* fifo = std::get_if<JobserverFifo>(&**address);
  return fifo != nullptr ? fifo->path : "pipe";
}

TEST(FindJobserver, TakesTheLastWordThatNamesOne) {
  EXPECT_EQ(JobserverIn(""), "none");
  EXPECT_EQ(JobserverIn("k -j8\t--jobserver-auth=fifo:/a=b"), "/a=b");
  EXPECT_EQ(JobserverIn("--jobserver-auth=sem --jobserver-auth=fifo:/b"), "/b");
  EXPECT_EQ(JobserverIn("--jobserver-auth=fifo:/a --jobserver-auth=-1,-1"), "none");
  EXPECT_EQ(JobserverIn("kn --jobserver-auth=fifo:/a"), "none");
  EXPECT_EQ(JobserverIn("--no-print-directory --jobserver-auth=fifo:/a"), "/a");
  EXPECT_EQ(JobserverIn("--jobserver-auth=sem"), "Semaphore mode is not supported on Posix!");
  EXPECT_EQ(JobserverIn("--jobserver-fds=3 --jobserver-auth=fifo:/a"),
            "Invalid file descriptor pair [3]");
}

TEST(FindJobserver, TrustsOnlyBothEndsOfAnInheritedPipe) {
  const auto with_pipe = [](int flags, bool both_ends) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), flags), 0);
    const Fd reader(ends[0]);
    const Fd writer(ends[1]);
    return JobserverIn(Concat("--jobserver-fds=", ends[0], ',', both_ends ? ends[1] : 0));
  };
  EXPECT_EQ(with_pipe(0, true), "pipe");
  EXPECT_NE(with_pipe(0, false), "pipe");
  EXPECT_NE(with_pipe(O_CLOEXEC, true), "pipe");
}

}  // namespace
}  // namespace headroom
