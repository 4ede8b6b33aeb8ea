#include "platform/process_trees.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <numeric>
#include <thread>

#include "platform/children.h"
#include "platform/registers.h"

namespace headroom {
namespace {

void Occupy(Bytes size) {
  ASSERT_NE(::mmap(nullptr, static_cast<size_t>(size.count()), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
            MAP_FAILED);
}

// Runs `body` in a child, which then waits to be killed.
pid_t Spawn(const std::function<void()>& body) {
  const pid_t pid = ::fork();
  if (pid < 0) std::abort();  // To kill(2), -1 means every process.
  if (pid != 0) return pid;
  ::alarm(60);  // A failed test leaves nothing behind for long.
  body();
  for (;;) ::pause();
}

class Metering : public testing::Test {
 protected:
  void TearDown() override {
    for (const auto& [tree, root] : jobs_) {
      meter_.Signal(tree, SIGKILL);
      ::waitpid(root, nullptr, 0);
    }
  }

  TreeId Start(const std::function<void()>& body, bool leads_group = true) {
    root_ = Spawn([&] {
      if (leads_group) ::setpgid(0, 0);
      body();
    });
    if (leads_group) ::setpgid(root_, root_);
    return jobs_.emplace_back(meter_.Watch(root_, leads_group), root_).first;
  }

  void KillRoot() const {
    ::kill(root_, SIGKILL);
    ::waitpid(root_, nullptr, 0);
  }

  bool Eventually(const std::function<bool()>& holds) {
    for (int attempt = 0; attempt < 4000; ++attempt) {
      meter_.Sample();
      if (holds()) return true;
      std::this_thread::sleep_for(5ms);
    }
    return false;
  }

  bool Reaches(TreeId tree, size_t processes) {
    return Eventually([&] { return meter_.Pids(tree).size() == processes; });
  }

  ProcessTrees meter_;
  pid_t root_ = 0;
  std::vector<std::pair<TreeId, pid_t>> jobs_;
};

TEST_F(Metering, SizeIsTheWholeTreesIncludingChildrenOfWorkerThreads) {
  const TreeId tree = Start([] {
    std::thread([] {
      Spawn([] { Occupy(40_MiB); });
      Spawn([] { Spawn([] { Occupy(40_MiB); }); });
      ::pause();
    }).detach();
  });
  EXPECT_TRUE(Eventually([&] { return meter_.usage(tree).size >= 79_MiB; }));
  EXPECT_EQ(meter_.Pids(tree).size(), 4);
  EXPECT_EQ(meter_.Pids(tree).front(), root_);
  EXPECT_FALSE(meter_.Contains(tree, ::getpid()));
}

TEST_F(Metering, PagesSharedByAForkCountOnce) {
  const TreeId tree = Start([] {
    Occupy(200_MiB);
    for (int i = 0; i < 3; ++i) Spawn([] {});
  });
  ASSERT_TRUE(Reaches(tree, 4));
  EXPECT_GE(meter_.usage(tree).size, 199_MiB);
  EXPECT_LT(meter_.usage(tree).size, 400_MiB);
}

TEST_F(Metering, TimeOfReapedChildrenCountsAndSpinnersAreRunnable) {
  const auto spin = [] {
    while (std::clock() < CLOCKS_PER_SEC / 10) continue;
    ::_exit(0);
  };
  const TreeId idle = Start([&] { ::waitpid(Spawn(spin), nullptr, 0); });
  const TreeId busy = Start([] {
    std::thread([] {
      for (;;) std::this_thread::yield();
    }).detach();
  });
  EXPECT_TRUE(Eventually([&] {
    const TreeUsage& usage = meter_.usage(idle);
    return usage.cpu >= 80ms && meter_.Pids(idle).size() == 1 && usage.runnable == 0;
  }));
  EXPECT_TRUE(Eventually([&] { return meter_.usage(busy).runnable == 1; }));
}

TEST_F(Metering, AnOrphanInAnotherGroupIsFollowedAndSignalled) {
  const TreeId tree = Start([] {
    const pid_t stray = Spawn([] {});
    ::setpgid(stray, stray);
    Spawn([] {});
  });
  ASSERT_TRUE(Reaches(tree, 3));
  ::kill(-root_, SIGKILL);
  KillRoot();
  meter_.Sample();
  EXPECT_TRUE(meter_.AnyAlive(tree));
  meter_.Signal(tree, SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !meter_.AnyAlive(tree); }));
}

TEST_F(Metering, AnOrphanThatWasNeverSampledIsFoundByItsGroup) {
  const TreeId tree = Start([] {
    Spawn([] {});
    ::_exit(0);
  });
  ::waitpid(root_, nullptr, 0);
  EXPECT_TRUE(meter_.AnyAlive(tree));
  meter_.Signal(tree, SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !meter_.AnyAlive(tree); }));
}

TEST_F(Metering, AChildInItsOwnSessionIsOursUntilItIsOrphaned) {
  const TreeId tree = Start([] { Spawn([] { ::setsid(); }); });
  ASSERT_TRUE(Reaches(tree, 2));
  const pid_t daemon = meter_.Pids(tree).back();
  ASSERT_TRUE(Eventually([&] { return ::getsid(daemon) == daemon; }));
  EXPECT_TRUE(Reaches(tree, 2));
  KillRoot();
  EXPECT_FALSE(meter_.AnyAlive(tree));
  meter_.Signal(tree, SIGKILL);
  EXPECT_EQ(::kill(daemon, SIGKILL), 0);
}

TEST_F(Metering, OneThatOutlivesOurSignalIsNoDaemon) {
  const TreeId tree = Start([] {
    Spawn([] {
      std::signal(SIGTERM, SIG_IGN);
      ::setsid();
    });
  });
  ASSERT_TRUE(Reaches(tree, 2));
  const pid_t stubborn = meter_.Pids(tree).back();
  ASSERT_TRUE(Eventually([&] { return ::getsid(stubborn) == stubborn; }));
  meter_.Signal(tree, SIGTERM);
  ::waitpid(root_, nullptr, 0);
  EXPECT_TRUE(meter_.AnyAlive(tree));
}

TEST_F(Metering, AConsoleJobIsSignalledWithoutItsGroupAndAZombieIsGone) {
  const TreeId tree = Start([] { Spawn([] {}); }, /*leads_group=*/false);
  ASSERT_TRUE(Reaches(tree, 2));
  meter_.Signal(tree, SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !meter_.AnyAlive(tree); }));
}

TEST_F(Metering, WhatWePausedIsResumedWhenItsJobIsForgotten) {
  const TreeId tree = Start([] { ::pause(); });
  ASSERT_TRUE(Reaches(tree, 1));
  meter_.Pause(tree);
  int status = 0;
  ASSERT_EQ(::waitpid(root_, &status, WUNTRACED), root_);
  meter_.Forget(tree);
  jobs_.clear();
  EXPECT_EQ(::waitpid(root_, &status, WCONTINUED | WNOHANG), root_);
  KillRoot();
}

TEST_F(Metering, UsageShowsThatAPauseHasTakenHold) {
  const TreeId tree = Start([] { ::pause(); });
  ASSERT_TRUE(Reaches(tree, 1));
  EXPECT_FALSE(meter_.usage(tree).any_stopped);
  meter_.Pause(tree);
  EXPECT_TRUE(Eventually([&] { return meter_.usage(tree).any_stopped; }));
  meter_.Resume(tree);
  EXPECT_TRUE(Eventually([&] { return !meter_.usage(tree).any_stopped; }));
}

TEST_F(Metering, APauseDoesNotCutAWriteShort) {
  if (Registers::Architecture() != 0xc000003e) GTEST_SKIP() << "only x86-64 shows the call";
  constexpr ssize_t kSize = 8 << 20;
  Fd source;
  Fd sink;
  ASSERT_TRUE(OpenPipe(source, sink));
  const TreeId tree = Start([&] {
    std::string text(kSize, 0);
    std::iota(text.begin(), text.end(), 0);
    ::_exit(::write(sink.get(), text.data(), kSize) == kSize ? 0 : 1);
  });
  sink = Fd();
  ssize_t total = 0;
  std::array<char, 50'000> buffer{};
  for (ssize_t count = 0; (count = ::read(source.get(), buffer.data(), buffer.size())) > 0;) {
    ASSERT_EQ(buffer[0], static_cast<char>(total));
    total += count;
    meter_.Pause(tree);
    meter_.Resume(tree);
  }
  EXPECT_EQ(total, kSize);
  EXPECT_EQ(CollectChild(root_, /*wait=*/true)->status, 0);
}

TEST_F(Metering, ABranchIsMeasuredAndPausedByItselfButEndsWithItsTrunk) {
  const TreeId trunk = Start([] { Spawn([] { Spawn([] { Occupy(40_MiB); }); }); });
  ASSERT_TRUE(Eventually([&] {
    return meter_.Pids(trunk).size() == 3 && meter_.usage(trunk).processes.back().size >= 39_MiB;
  }));
  const std::vector<pid_t> pids = meter_.Pids(trunk);
  const TreeId branch = meter_.Split(trunk, {&pids[1], 1});
  EXPECT_EQ(meter_.Pids(trunk), std::vector{pids[0]});
  EXPECT_GE(meter_.usage(branch).size, 39_MiB);
  meter_.Pause(branch);
  EXPECT_TRUE(Eventually([&] { return StatOf(pids[2])->state == 'T'; }));
  EXPECT_NE(StatOf(pids[0])->state, 'T');
  ::kill(pids[2], SIGCONT);
  meter_.Touch(branch);
  EXPECT_TRUE(Eventually([&] { return StatOf(pids[2])->state == 'T'; }));
  meter_.Signal(trunk, SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !meter_.AnyAlive(trunk); }));
}

TEST_F(Metering, AStrangerWithTheRootsPidIsLeftAlone) {
  // A group leader that is not our child is what a reused pid looks like.
  const TreeId other = Start([] { Spawn([] { ::setpgid(0, 0); }); });
  ASSERT_TRUE(Reaches(other, 2));
  const pid_t stranger = meter_.Pids(other).back();
  ASSERT_TRUE(Eventually([&] { return ::getpgid(stranger) == stranger; }));
  ProcessTrees fresh;
  const TreeId reaped = fresh.Watch(stranger, /*leads_group=*/true);
  EXPECT_FALSE(fresh.AnyAlive(reaped));
  fresh.Signal(reaped, SIGKILL);
  std::this_thread::sleep_for(50ms);
  KillRoot();
  EXPECT_TRUE(meter_.AnyAlive(other));
}

TEST_F(Metering, DescriptorsAreBoundedAndGivenBack) {
  const auto count = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = count();
  const TreeId tree = Start([] {
    for (int i = 0; i < 199; ++i) Spawn([] {});
  });
  ASSERT_TRUE(Reaches(tree, 200));
  EXPECT_LE(count(), before + 384);
  ::kill(-root_, SIGKILL);
  meter_.Forget(tree);
  EXPECT_EQ(count(), before);
}

TEST_F(Metering, WithoutProcTheGroupIsStillReached) {
  const TreeId tree = Start([] {});
  ProcessTrees blind("/nonexistent");
  const TreeId same = blind.Watch(root_, /*leads_group=*/true);
  blind.Sample();
  EXPECT_FALSE(blind.available());
  EXPECT_TRUE(blind.AnyAlive(same));
  blind.Signal(same, SIGKILL);
  ::waitpid(root_, nullptr, 0);
  EXPECT_FALSE(blind.AnyAlive(same) || meter_.AnyAlive(tree));
}

}  // namespace
}  // namespace headroom
