#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "platform/kernel_file.h"
#include "platform/sensor.h"

namespace headroom {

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
