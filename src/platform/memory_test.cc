#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "platform/cgroups.h"
#include "platform/cpus.h"
#include "platform/ledger.h"
#include "platform/proc_fs.h"
#include "platform/resident.h"
#include "platform/sensor.h"

namespace headroom {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

// A directory that stands for "/".
class FakeRoot : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  void Write(const std::string& path, const std::string& content) {
    fs::create_directories(fs::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << content << '\n';
  }
  void Write(const std::string& path, Bytes size) { Write(path, Concat(size.count())); }

  void Machine(Bytes available, Bytes swap = {}) {
    Write("/proc/meminfo",
          Concat("MemTotal: 16777216 kB\nMemAvailable:  ", available.count() / 1024,
                 " kB\nSwapFree: ", swap.count() / 1024, " kB"));
  }

  void MountV2(const std::string& own) {
    Machine(8_GiB);
    Write("/proc/self/cgroup", "0::" + own);
    Write("/proc/self/mountinfo", "46 36 0:42 / /cg rw shared:4 - cgroup2 cgroup2 rw");
  }

  void GroupV2(const std::string& directory, Bytes current, const std::string& stat = "") {
    Write(directory + "/memory.max", "max");
    Write(directory + "/memory.high", "max");
    Write(directory + "/memory.oom.group", "0");
    Write(directory + "/memory.current", current);
    Write(directory + "/memory.stat", stat);
  }

  std::string root_ = testing::TempDir() + "headroom-XXXXXX";
};

using Sensing = FakeRoot;

TEST_F(Sensing, WithNoSourceThereIsNoLimit) {
  Sensor sensor(root_);
  const MemoryReading reading = sensor.Read();
  EXPECT_EQ(reading.headroom, Bytes::Unlimited());
  EXPECT_EQ(reading.limit_kind, LimitKind::kUnknown);
  EXPECT_FALSE(reading.stalled || reading.refaults || reading.oom_kills || reading.own_use);
  EXPECT_EQ(sensor.Describe(), "nothing");
}

TEST_F(Sensing, WithoutCgroupsTheMachineIsTheLimitAndSwapIsNoBudget) {
  Machine(3_GiB, 1_GiB);
  Write("/proc/vmstat", "workingset_refault 5\npgmajfault 6\noom_kill 7");
  Write("/proc/pressure/memory", "some avg10=0.00 total=1500000\nfull avg10=0.00 total=9");
  Sensor sensor(root_);
  const MemoryReading reading = sensor.Read();
  EXPECT_EQ(reading.headroom, 3_GiB);
  EXPECT_EQ(reading.limit, 16_GiB);
  EXPECT_EQ(reading.limit_kind, LimitKind::kMachine);
  EXPECT_EQ(reading.free_swap, 1_GiB);
  EXPECT_EQ(reading.stalled, 1.5s);
  EXPECT_EQ(reading.refaults, 5);
  EXPECT_EQ(reading.major_faults, 6);
  EXPECT_EQ(reading.oom_kills, 7);
  EXPECT_TRUE(reading.stalled_is_machine_wide);
  EXPECT_EQ(sensor.LimitIdentity(), 0);
}

TEST_F(Sensing, CacheIsRoomButTmpfsIsNot) {
  MountV2("/");
  GroupV2("/cg", 150_MiB,
          Concat("anon ", 10 << 20, "\nfile ", 135 << 20, "\nshmem ", 100 << 20, "\ninactive_file ",
                 20 << 20, "\nactive_file ", 15 << 20, "\nslab_reclaimable ", 5 << 20));
  Write("/cg/memory.max", 160_MiB);
  Write("/cg/memory.peak", 155_MiB);
  const MemoryReading reading = Sensor(root_).Read();
  EXPECT_EQ(reading.headroom, 50_MiB);
  EXPECT_EQ(reading.in_tmpfs, 100_MiB);
  EXPECT_EQ(reading.own_use, 110_MiB);
  EXPECT_EQ(reading.own_peak, 155_MiB);
}

TEST_F(Sensing, TheAncestorWithLeastRoomBindsAsLimitsChange) {
  MountV2("/a/b/leaf");  // The leaf lacks the controller.
  GroupV2("/cg/a", 900_MiB);
  GroupV2("/cg/a/b", 100_MiB, "pgmajfault 2\nworkingset_refault_anon 1\nworkingset_refault_file 3");
  Write("/cg/a/b/memory.events", "oom 9\noom_kill 4\noom_group_kill 0");
  Write("/cg/a/b/memory.pressure", "some total=2000000");
  Sensor sensor(root_);
  EXPECT_EQ(sensor.Read().limit_kind, LimitKind::kMachine);

  Write("/cg/a/b/memory.max", 500_MiB);
  EXPECT_EQ(sensor.Read().headroom, 400_MiB);
  EXPECT_EQ(sensor.Read().limit_file, root_ + "/cg/a/b/memory.max");
  const uint64_t identity = sensor.LimitIdentity();
  EXPECT_NE(identity, 0);

  Write("/cg/a/memory.high", 800_MiB);
  Write("/cg/a/memory.oom.group", "1");
  const MemoryReading reading = sensor.Read();
  EXPECT_EQ(reading.headroom, Bytes() - 100_MiB);
  EXPECT_EQ(reading.limit_kind, LimitKind::kCgroupHigh);
  EXPECT_TRUE(reading.oom_group);
  EXPECT_EQ(reading.refaults, 4);
  EXPECT_EQ(reading.oom_kills, 4);
  EXPECT_EQ(reading.stalled, 2s);
  EXPECT_FALSE(reading.stalled_is_machine_wide);
  EXPECT_EQ(sensor.LimitIdentity(), identity);  // It goes by size, so that it does not flicker.
}

TEST_F(Sensing, ZfsCacheAboveItsMinimumIsRoomOnTheMachine) {
  const auto arc = [&](Bytes size, Bytes all) {
    Write(
        "/proc/spl/kstat/zfs/arcstats",
        Concat("9 1 0x01 123 33456 1 2\nname   type data\nc_min   4    ", 1 << 30, "\nsize   4    ",
               size.count(), "\ndata_size   4    7\nmemory_all_bytes   4    ", all.count()));
  };
  MountV2("/");
  GroupV2("/cg", 1_GiB);
  arc(5_GiB, 16_GiB);
  Sensor sensor(root_);
  EXPECT_EQ(sensor.Read().headroom, 12_GiB);
  arc(500_MiB, 16_GiB);
  EXPECT_EQ(sensor.Read().headroom, 8_GiB);
  arc(5_GiB, 64_GiB);  // The host's.
  EXPECT_EQ(sensor.Read().headroom, 8_GiB);
  arc(5_GiB, 16_GiB);
  Write("/cg/memory.max", 3_GiB);
  EXPECT_EQ(sensor.Read().headroom, 2_GiB);
}

TEST_F(Sensing, OneKillEndsASystemdUnitUnlessItSaysOtherwise) {
  const auto ends = [&](const std::string& own) {
    MountV2(own);
    GroupV2("/cg" + own, 1_MiB);
    return Sensor(root_).Read().oom_group;
  };
  EXPECT_FALSE(ends("/system.slice/ci.service"));  // We cannot see that systemd runs.
  fs::create_directories(root_ + "/run/systemd/system");
  EXPECT_TRUE(ends("/system.slice/ci.service"));
  EXPECT_TRUE(ends("/user.slice/user@7.service/app.slice/terminal.scope"));
  EXPECT_FALSE(ends("/user.slice/session-4.scope"));
  EXPECT_FALSE(ends("/system.slice/ci.service/payload"));

  Write("/etc/systemd/system.conf", "#DefaultOOMPolicy=continue");
  Write("/etc/systemd/system/ci.service.d/override.conf", "[Service]\nOOMPolicy = continue");
  EXPECT_FALSE(ends("/system.slice/ci.service"));
  EXPECT_TRUE(ends("/system.slice/run-1.scope"));
  Write("/etc/systemd/system.conf", "DefaultOOMPolicy=continue");
  EXPECT_FALSE(ends("/system.slice/run-1.scope"));
  Write("/run/systemd/transient/run-1.scope", "OOMPolicy=stop");
  EXPECT_TRUE(ends("/system.slice/run-1.scope"));

  const std::string terminal = "/user.slice/user@7.service/app.slice/terminal.scope";
  if (::setxattr((root_ + "/cg" + terminal).c_str(), "user.delegate", "1", 1, 0) != 0) {
    GTEST_SKIP() << "the temporary folder has no extended attributes";
  }
  EXPECT_FALSE(ends(terminal));
}

TEST_F(Sensing, AnIsolationIsNoLimitOfItsOwnToShare) {
  MountV2("/a");
  GroupV2("/cg/a", 1_MiB);
  Write("/cg/a/memory.max", 1_GiB);
  const uint64_t outer = Sensor(root_).LimitIdentity();
  MountV2("/a/ninja-12-jobs");
  GroupV2("/cg/a/ninja-12-jobs", 1_MiB);
  Write("/cg/a/ninja-12-jobs/memory.max", 500_MiB);
  EXPECT_EQ(Sensor(root_).LimitIdentity(), outer);
  EXPECT_EQ(Sensor(root_).Read().limit, 500_MiB);
}

TEST_F(Sensing, SwapIsWhatEveryLevelAllows) {
  MountV2("/a");
  Machine(8_GiB, 1_GiB);
  GroupV2("/cg/a", 1_MiB);
  Write("/cg/a/memory.swap.max", 64_MiB);
  Write("/cg/a/memory.swap.current", 24_MiB);
  EXPECT_EQ(Sensor(root_).Read().free_swap, 40_MiB);
}

TEST_F(Sensing, V1RevealsAHiddenAncestorAndCountsKillsInAChild) {
  Machine(8_GiB);
  Write("/proc/self/cgroup", "4:memory:/docker/x\n0::/");
  Write("/proc/self/mountinfo", "40 36 0:36 /docker/x /cg ro - cgroup cgroup rw,memory");
  Write("/cg/memory.limit_in_bytes", "9223372036854771712");
  Write("/cg/memory.usage_in_bytes", 900_MiB);
  Write("/cg/memory.kmem.usage_in_bytes", 500_MiB);  // Nearly all of it cached inodes.
  Write("/cg/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 2");
  Write("/cg/memory.stat", Concat("hierarchical_memory_limit ", 1 << 30, "\ntotal_rss ", 128 << 20,
                                  "\ntotal_inactive_file ", 272 << 20));
  Sensor sensor(root_);
  EXPECT_EQ(sensor.Read().limit, 1_GiB);
  EXPECT_EQ(sensor.Read().headroom, 1_GiB - 138_MiB);

  Write("/cg/jobs/memory.limit_in_bytes", 200_MiB);
  Write("/cg/jobs/memory.usage_in_bytes", 50_MiB);
  Write("/cg/jobs/memory.oom_control", "oom_kill 1");
  sensor.WatchChild(root_ + "/cg/jobs");
  EXPECT_EQ(sensor.Read().headroom, 150_MiB);
  EXPECT_EQ(sensor.ReadOomKills(), 3);
}

TEST_F(Sensing, AnAncestorsQuotaLimitsCpus) {
  const double unlimited = UsableCpus(root_);
  EXPECT_GE(unlimited, 1);
  MountV2("/a/b");
  Write("/cg/a/b/cpu.max", "max 100000");
  EXPECT_EQ(UsableCpus(root_), unlimited);
  Write("/cg/a/cpu.max", "50000 100000");
  EXPECT_EQ(UsableCpus(root_), 0.5);

  Write("/proc/self/cgroup", "1:cpu,cpuacct:/a");
  Write("/proc/self/mountinfo", "37 36 0:33 / /v1 rw - cgroup cgroup rw,cpu,cpuacct");
  Write("/v1/cpu.cfs_quota_us", "-1");
  Write("/v1/cpu.cfs_period_us", "100000");
  Write("/v1/a/cpu.cfs_quota_us", "25000");
  Write("/v1/a/cpu.cfs_period_us", "100000");
  EXPECT_EQ(UsableCpus(root_), 0.25);
}

TEST(KernelFiles, CgroupsAreLocatedThroughOddMounts) {
  const char* const mounts =
      "1 0 0:1 /a\\040b/c /narrow rw - cgroup2 none rw\n"
      "2 0 0:1 /a\\040b /my\\040mount rw master:1 - cgroup2 none rw\n"
      "3 0 0:1 /a /other rw - cgroup2 none rw\n";
  EXPECT_THAT(LocateCgroup("memory", "0::/a b/c:d\n", mounts).value_or(CgroupPlace{}).directories,
              ElementsAre("/my mount/c:d", "/my mount"));
  EXPECT_THAT(LocateCgroup("memory", "0::/a b/c\n", mounts).value_or(CgroupPlace{}).directories,
              ElementsAre("/my mount/c", "/my mount"));
  EXPECT_FALSE(LocateCgroup("memory", "0::/a/../x\n", mounts));
  EXPECT_FALSE(LocateCgroup("memory", "4:memory:/a\n0::/a\n", mounts));
}

TEST(KernelFiles, AProcessNameCannotPassForFields) {
  const ProcessStat stat =
      ParseProcessStat("7 (x) Z 9\n) R 1 7 5 0 -1 4194368 90 1 2 3 4 5 6 7 20 0 1 0 500 8000 300 0")
          .value_or(ProcessStat{});
  EXPECT_EQ(stat.state, 'R');
  EXPECT_EQ(stat.parent, 1);
  EXPECT_EQ(stat.session, 5);
  EXPECT_TRUE(stat.forked);
  EXPECT_EQ(stat.cpu_ticks, 22);
  EXPECT_EQ(stat.user_ticks, 10);
  EXPECT_EQ(stat.start_ticks, 500);
  EXPECT_FALSE(ParseProcessStat("7 (x) R 1 7"));
}

TEST(Residence, CodeAndStackAreLockedWithinBounds) {
  LockWatcherInMemory();
  std::ifstream file("/proc/self/status");
  const std::string status(std::istreambuf_iterator<char>(file), {});
  const Bytes locked = ParseMeminfo(status, "VmLck:").value_or(Bytes());
  if (locked == Bytes()) GTEST_SKIP() << "mlock has no effect here, as under a sanitizer";
  EXPECT_GE(locked, 64_KiB);
  EXPECT_LE(locked, 17_MiB);
}

class LedgerTest : public FakeRoot {
 protected:
  void SetUp() override {
    FakeRoot::SetUp();
    fs::create_directories(root_ + "/dev/shm");
  }
  std::unique_ptr<Ledger> Join(uint64_t limit = 1) { return Ledger::Join(limit, root_); }
  std::string Path() const { return root_ + "/dev/shm/ninja-headroom.v2-0"; }

  void ExpectSharingWithout(const std::string& trap) {
    fs::resize_file(trap, 0);
    const auto first = Join();
    ASSERT_NE(first, nullptr);
    EXPECT_EQ(Join()->Others().size(), 1);
    EXPECT_EQ(fs::file_size(trap), 0);
  }
};

TEST_F(LedgerTest, OnlyInstancesUnderOneLimitSeeEachOther) {
  const auto a = Join();
  const auto b = Join();
  const auto stranger = Join(2);
  const Claim claim{1_GiB, 2_GiB, 3, 4.5, 5.1s, 0s, 6_MiB, true, false, -7.5, true};
  a->Publish(claim, 8_GiB);
  ASSERT_EQ(b->Others().size(), 1);
  EXPECT_EQ(b->Others()[0].claim, claim);
  EXPECT_EQ(b->Others()[0].budget, 8_GiB);
  EXPECT_EQ(b->Others()[0].pid, ::getpid());
  ASSERT_EQ(a->Others().size(), 1);
  EXPECT_EQ(a->Others()[0].claim, Claim{});
  EXPECT_TRUE(stranger->Others().empty());
}

TEST_F(LedgerTest, AStoppedHolderDelaysOthersAndAKilledOneVanishes) {
  const auto survivor = Join();
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const auto doomed = Join();
    const Ledger::Turn turn = doomed->Lock();
    ::raise(SIGSTOP);
    ::_exit(0);
  }
  ::waitpid(child, nullptr, WUNTRACED);
  const auto start = std::chrono::steady_clock::now();
  { const Ledger::Turn turn = survivor->Lock(); }
  EXPECT_TRUE(std::chrono::steady_clock::now() - start >= 100ms);
  EXPECT_EQ(survivor->Others().size(), 1);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  EXPECT_TRUE(survivor->Others().empty());
}

TEST_F(LedgerTest, ItIsPrivateWhateverHasItsName) {
  ASSERT_NE(Join(), nullptr);
  EXPECT_EQ(fs::status(Path()).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  fs::permissions(Path(), fs::perms::others_read, fs::perm_options::add);
  ExpectSharingWithout(Path());
  fs::permissions(Path(), fs::perms::others_read, fs::perm_options::remove);

  const std::string precious = root_ + "/precious";
  fs::rename(Path(), precious);
  fs::create_symlink(precious, Path());
  ExpectSharingWithout(precious);
  fs::remove(Path());
  fs::create_hard_link(precious, Path());
  ExpectSharingWithout(precious);
}

TEST_F(LedgerTest, WithoutDevShmItIsInTmpOrAbsent) {
  fs::remove(root_ + "/dev/shm");
  EXPECT_EQ(Join(), nullptr);
  fs::create_directory(root_ + "/tmp");
  EXPECT_NE(Join(), nullptr);
}

TEST_F(LedgerTest, AnotherUsersFileStopsNoSharingAsItComesAndGoes) {
  ASSERT_NE(Join(), nullptr);
  if (::chown(Path().c_str(), ::geteuid() + 1, 0) != 0) GTEST_SKIP() << "chown needs root";
  ExpectSharingWithout(Path());
  const auto first = Join();
  fs::remove(Path());
  EXPECT_EQ(Join()->Others().size(), 1);
}

}  // namespace
}  // namespace headroom
