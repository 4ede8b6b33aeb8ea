#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "platform/kernel_file.h"
#include "platform/sensor.h"

namespace headroom {

// Where this process stands in the cgroup hierarchy of one controller.
struct CgroupPlace {
  bool v2 = false;
  // Our own cgroup, then each ancestor up to the mount point. A container may hide further ones.
  std::vector<std::string> directories;
};

// From the contents of /proc/self/cgroup and /proc/self/mountinfo.
std::optional<CgroupPlace> LocateCgroup(std::string_view controller, std::string_view memberships,
                                        std::string_view mounts);

// `root` is put before "/proc" and before each directory.
std::optional<CgroupPlace> FindCgroup(std::string_view controller, const std::string& root = "");

// Whether systemd ends our service or scope when the kernel kills one process of it:
// OOMPolicy=stop, which is its default.
bool UnitStopsAtOomKill(const CgroupPlace& place, const std::string& root);

// The part of a cgroup's `usage` that reclaim cannot free, given its memory.stat. tmpfs is on
// neither list of file pages, so it counts as used.
Bytes UnreclaimableV2(Bytes usage, std::string_view stat);
Bytes UnreclaimableV1(Bytes usage, Bytes kernel_usage, std::string_view stat);

// From a cgroup's memory.stat or from /proc/vmstat.
std::optional<int64_t> ParseRefaults(std::string_view stat);
std::optional<int64_t> ParseMajorFaults(std::string_view stat);

// The "some" total of a pressure file.
std::optional<Seconds> ParseStallTime(std::string_view pressure);

// The memory controller of one cgroup, v1 or v2. Each call reads afresh, and none allocates.
class CgroupLevel {
 public:
  struct Limit {
    Bytes size;
    LimitKind kind;
    std::string_view file;
  };

  // `outermost` says that any ancestors are out of sight. Absent for a cgroup that lacks the
  // controller, and for the true root, which is the machine.
  static std::optional<CgroupLevel> Open(const std::string& directory, bool v2, bool outermost);

  const std::string& directory() const { return directory_; }
  uint64_t Identity() const;

  Limit ReadLimit(std::span<char> buffer) const;
  std::string_view ReadStat(std::span<char> buffer) const { return stat_.Read(buffer); }
  std::optional<Bytes> ReadUnreclaimable(std::string_view stat) const;
  std::optional<Bytes> ReadPeak() const;
  Bytes ReadFreeSwap() const;
  bool ReadOomGroup() const { return oom_group_.ReadNumber() == 1; }
  std::optional<int64_t> ReadOomKills() const;

 private:
  CgroupLevel() = default;

  std::string directory_, max_path_, high_path_, stat_path_;
  bool v2_ = false;
  bool may_inherit_limit_ = false;
  KernelFile max_, usage_, stat_, peak_, events_, swap_max_, swap_usage_;
  KernelFile high_, oom_group_;           // v2 only.
  KernelFile kernel_usage_, swappiness_;  // v1 only.
};

}  // namespace headroom
