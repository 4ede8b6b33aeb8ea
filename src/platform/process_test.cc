#include "platform/process.h"
#include "platform/signals.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "platform/thread.h"

namespace headroom {
namespace {

// No two stretches of it are alike.
std::string CountingText(size_t size) {
  std::string text(size, '.');
  for (size_t i = 0; i + 16 < size; i += 1000) std::to_string(i).copy(&text[i], 16);
  return text;
}

std::string ThroughBuffer(std::string_view text) {
  OutputBuffer buffer(AT_FDCWD);
  for (size_t i = 0; i < text.size(); i += 60001) buffer.Append(text.substr(i, 60001));
  std::string taken = buffer.Take();
  EXPECT_EQ(buffer.Take(), "");
  return taken;
}

TEST(OutputBuffer, KeepsAllOfModestOutput) {
  for (const size_t size : {0, 5, 256 << 10, (48 << 20) - 1}) {
    const std::string text = CountingText(size);
    EXPECT_TRUE(ThroughBuffer(text) == text) << size;
  }
}

TEST(OutputBuffer, KeepsBothEndsOfEndlessOutput) {
  const std::string text = CountingText((60 << 20) + 7);
  EXPECT_TRUE(ThroughBuffer(text) == text.substr(0, 16 << 20) +
                                         "\nninja: 29360128 bytes of output omitted\n" +
                                         text.substr(44 << 20));
}

TEST(OutputBuffer, LosesNothingWhenTheFileCannotGrow) {
  const auto check = [] {
    const rlimit limit{600'000, 600'000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    const std::string text = CountingText(2'000'000);
    ::_exit(ThroughBuffer(text) == text ? 0 : 1);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

TEST(Process, SmallJobDoesNotGetOurSize) {
  const std::string ballast(64 << 20, 'x');
  const Fd here(::open(".", O_RDONLY | O_CLOEXEC));
  Process process;
  ASSERT_EQ(process.Spawn(":", {.directory = here.get()}), 0);
  const Bytes size = process.Reap().largest_process;
  EXPECT_GT(size, Bytes());
  EXPECT_LT(size, 32_MiB);
}

TEST(Process, NamesTheLeastAllocationLimit) {
  const auto check = [] {
    const rlimit limit{1 << 20, 1 << 20};
    ::setrlimit(RLIMIT_DATA, &limit);
    const AllocationLimit found = FindAllocationLimit().value_or(AllocationLimit{});
    ::_exit(found.size == 1_MiB && found.source == "ulimit -d" && !found.shared ? 0 : 1);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

TEST(Process, SuspendsFromAThreadAndKeepsTheHandler) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::setpgid(0, 0);
    std::signal(SIGTSTP, [](int) { ::_exit(7); });
    Thread thread;
    if (thread.Start(SuspendSelf)) thread.Join();
    ::raise(SIGTSTP);
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, WUNTRACED);
  ASSERT_TRUE(WIFSTOPPED(status));
  EXPECT_EQ(WSTOPSIG(status), SIGTSTP);
  ::kill(child, SIGCONT);
  ::waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 7);
}

}  // namespace
}  // namespace headroom
