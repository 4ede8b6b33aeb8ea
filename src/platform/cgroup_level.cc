#include "platform/cgroup_level.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "platform/kernel_files.h"

namespace headroom {
namespace {

std::optional<Bytes> ReadSize(const KernelFile& file) {
  const std::optional<int64_t> count = file.ReadNumber();
  return count ? std::optional(Bytes(*count)) : std::nullopt;
}

Bytes ReadCeiling(const KernelFile& file) { return ReadSize(file).value_or(Bytes::Unlimited()); }

}  // namespace

std::optional<CgroupLevel> CgroupLevel::Open(const std::string& directory, bool v2,
                                             bool outermost) {
  const std::string prefix = directory + "/memory.";
  CgroupLevel level;
  level.max_path_ = prefix + (v2 ? "max" : "limit_in_bytes");
  level.max_ = KernelFile(level.max_path_);
  if (!level.max_.exists()) return std::nullopt;
  if (!v2 && outermost && KernelFile(directory + "/release_agent").exists()) return std::nullopt;

  level.directory_ = directory;
  level.v2_ = v2;
  level.stat_path_ = prefix + "stat";
  level.stat_ = KernelFile(level.stat_path_);
  level.usage_ = KernelFile(prefix + (v2 ? "current" : "usage_in_bytes"));
  level.peak_ = KernelFile(prefix + (v2 ? "peak" : "max_usage_in_bytes"));
  level.events_ = KernelFile(prefix + (v2 ? "events" : "oom_control"));
  level.swap_max_ = KernelFile(prefix + (v2 ? "swap.max" : "memsw.limit_in_bytes"));
  level.swap_usage_ = KernelFile(prefix + (v2 ? "swap.current" : "memsw.usage_in_bytes"));
  if (v2) {
    level.high_path_ = prefix + "high";
    level.high_ = KernelFile(level.high_path_);
    level.oom_group_ = KernelFile(prefix + "oom.group");
  } else {
    level.may_inherit_limit_ = outermost;
    level.kernel_usage_ = KernelFile(prefix + "kmem.usage_in_bytes");
    level.swappiness_ = KernelFile(prefix + "swappiness");
  }
  return level;
}

// Paths differ between mount and cgroup namespaces; a cgroup's inode number does not.
uint64_t CgroupLevel::Identity() const {
  struct stat status {};
  return ::stat(directory_.c_str(), &status) == 0 ? status.st_ino : 0;
}

CgroupLevel::Limit CgroupLevel::ReadLimit(std::span<char> buffer) const {
  const Bytes max = ReadCeiling(max_);
  if (const Bytes high = ReadCeiling(high_); high < max) {
    return {high, LimitKind::kCgroupHigh, high_path_};
  }
  if (may_inherit_limit_) {
    const std::optional<int64_t> least = FindNumber(ReadStat(buffer), "hierarchical_memory_limit");
    if (least && Bytes(*least) < max) return {Bytes(*least), LimitKind::kCgroupMax, stat_path_};
  }
  return {max, LimitKind::kCgroupMax, max_path_};
}

std::optional<Bytes> CgroupLevel::ReadUnreclaimable(std::string_view stat) const {
  const std::optional<Bytes> usage = ReadSize(usage_);
  if (!usage) return std::nullopt;
  if (v2_) return UnreclaimableV2(*usage, stat);
  return UnreclaimableV1(*usage, ReadSize(kernel_usage_).value_or(Bytes()), stat);
}

std::optional<Bytes> CgroupLevel::ReadPeak() const { return ReadSize(peak_); }

Bytes CgroupLevel::ReadFreeSwap() const {
  Bytes allowed = ReadCeiling(swap_max_);
  Bytes swapped = ReadSize(swap_usage_).value_or(Bytes());
  if (!v2_) {  // Its files count memory and swap together.
    const Bytes max = ReadCeiling(max_);
    if (max == Bytes::Unlimited()) return Bytes::Unlimited();
    if (swappiness_.ReadNumber() == 0) return {};
    allowed -= max;
    swapped -= ReadSize(usage_).value_or(Bytes());
  }
  return std::max(Bytes(), allowed - std::max(Bytes(), swapped));
}

std::optional<int64_t> CgroupLevel::ReadOomKills() const {
  std::array<char, 256> buffer;
  return FindNumber(events_.Read(buffer), "oom_kill");
}

}  // namespace headroom
