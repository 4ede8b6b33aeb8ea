#include "platform/cgroups.h"

#include <glob.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace headroom {
namespace {

bool CommaListHas(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    if (TakeUntil(list, ',') == item) return true;
  }
  return false;
}

struct Membership {
  bool v2;
  std::string_view path;
};

// Lines are "ID:CONTROLLERS:PATH". A controller that no v1 hierarchy holds belongs to v2.
std::optional<Membership> FindMembership(std::string_view controller, std::string_view text) {
  std::optional<Membership> unified;
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, '\n');
    const std::string_view id = TakeUntil(line, ':');
    if (CommaListHas(TakeUntil(line, ':'), controller)) return Membership{false, line};
    if (id == "0") unified = Membership{true, line};
  }
  return unified;
}

// mountinfo writes a space as \040. The result has no final slash, so the root is empty.
std::string MountPath(std::string_view field) {
  std::string path;
  for (size_t i = 0; i < field.size(); ++i) {
    const std::optional<uint8_t> code =
        field[i] == '\\' ? ParseInteger<uint8_t>(field.substr(i + 1, 3), 8) : std::nullopt;
    path += code ? static_cast<char>(*code) : field[i];
    if (code) i += 3;
  }
  if (path.ends_with('/')) path.pop_back();
  return path;
}

struct CgroupMount {
  std::string root;  // The cgroup that appears at `point`.
  std::string point;
};

// "ID PARENT DEVICE ROOT POINT OPTIONS [TAG]... - TYPE SOURCE SUPER-OPTIONS"
std::optional<CgroupMount> ParseMount(std::string_view line, bool v2, std::string_view controller) {
  const size_t dash = line.find(v2 ? " - cgroup2 " : " - cgroup ");
  if (dash == std::string_view::npos) return std::nullopt;
  if (!v2 && !CommaListHas(line.substr(line.rfind(' ') + 1), controller)) return std::nullopt;
  for (int skipped = 0; skipped < 3; ++skipped) TakeWord(line);
  return CgroupMount{.root = MountPath(TakeWord(line)), .point = MountPath(TakeWord(line))};
}

Bytes StatBytes(std::string_view stat, std::string_view key) {
  return Bytes(FindNumber(stat, key).value_or(0));
}

// cgroup v1 has each count twice; the one named "total_" includes descendants.
std::optional<int64_t> FindCount(std::string_view stat, std::string_view total_key) {
  const std::optional<int64_t> total = FindNumber(stat, total_key);
  return total ? total : FindNumber(stat, total_key.substr(std::string_view("total_").size()));
}

std::optional<Bytes> ReadSize(const KernelFile& file) {
  const std::optional<int64_t> count = file.ReadNumber();
  return count ? std::optional(Bytes(*count)) : std::nullopt;
}

Bytes ReadCeiling(const KernelFile& file) { return ReadSize(file).value_or(Bytes::Unlimited()); }

}  // namespace

std::optional<CgroupPlace> LocateCgroup(std::string_view controller, std::string_view memberships,
                                        std::string_view mounts) {
  const std::optional<Membership> own = FindMembership(controller, memberships);
  if (!own) return std::nullopt;
  const std::string path = Concat(own->path, '/');
  if (Contains(path, "/../")) return std::nullopt;  // Outside our cgroup namespace.

  // Take the mount that shows the most ancestors, unless a later one covers it.
  std::optional<CgroupMount> best;
  while (!mounts.empty()) {
    std::optional<CgroupMount> mount = ParseMount(TakeUntil(mounts, '\n'), own->v2, controller);
    if (!mount || !path.starts_with(mount->root + '/')) continue;
    if (!best || mount->point == best->point || mount->root.size() < best->root.size()) {
      best = std::move(mount);
    }
  }
  if (!best) return std::nullopt;

  CgroupPlace place{.v2 = own->v2, .directories = {best->point}};
  for (const std::string_view name : Split(std::string_view(path).substr(best->root.size()), "/")) {
    place.directories.insert(place.directories.begin(), Concat(place.directories[0], '/', name));
  }
  return place;
}

std::optional<CgroupPlace> FindCgroup(std::string_view controller, const std::string& root) {
  std::optional<CgroupPlace> place =
      LocateCgroup(controller, KernelFile(root + "/proc/self/cgroup").ReadAll(),
                   KernelFile(root + "/proc/self/mountinfo").ReadAll());
  if (!place) return std::nullopt;
  for (std::string& directory : place->directories) directory.insert(0, root);
  return place;
}

bool UnitStopsAtOomKill(const CgroupPlace& place, const std::string& root) {
  // systemd hears of kills only under v2. Below a unit's own cgroup, the unit is delegated.
  if (!place.v2 || ::access((root + "/run/systemd/system").c_str(), F_OK) != 0) return false;
  const std::string& own = place.directories.front();
  const std::string unit = own.substr(own.rfind('/') + 1);
  const bool is_scope = unit.ends_with(".scope");
  if (!is_scope && !unit.ends_with(".service")) return false;
  if (is_scope && unit.starts_with("session-")) return false;  // logind asks for "continue".
  for (const char* const mark : {"user.delegate", "trusted.delegate"}) {
    if (::getxattr(own.c_str(), mark, nullptr, 0) > 0) return false;
  }

  // Only D-Bus has the setting in force, so look where it is usually made. The last one counts.
  const std::string manager = Contains(own, "/user@") ? "user" : "system";
  const std::string run = manager == "user" ? Concat("/run/user/", ::getuid()) : "/run";
  bool stops = true;
  for (const std::string& path :
       {Concat("/etc/systemd/", manager, ".conf"), Concat("/usr/lib/systemd/", manager, '/', unit),
        Concat("/etc/systemd/", manager, '/', unit), Concat(run, "/systemd/transient/", unit)}) {
    std::string text = KernelFile(root + path).ReadAll();
    glob_t drop_ins{};
    if (::glob(Concat(root, path, ".d/*.conf").c_str(), GLOB_NOESCAPE, nullptr, &drop_ins) == 0) {
      for (const char* const file : std::span(drop_ins.gl_pathv, drop_ins.gl_pathc)) {
        text += '\n' + KernelFile(file).ReadAll();
      }
      ::globfree(&drop_ins);
    }
    for (std::string_view line : Split(text, "\n")) {
      const std::string_view key = Trim(TakeUntil(line, '='));
      if (key == "OOMPolicy" || key == "DefaultOOMPolicy") stops = Trim(line) != "continue";
    }
  }
  return stops;
}

Bytes UnreclaimableV2(Bytes usage, std::string_view stat) {
  const Bytes reclaimable = StatBytes(stat, "active_file") + StatBytes(stat, "inactive_file") +
                            StatBytes(stat, "slab_reclaimable");
  // The statistics lag behind `usage`: the cache they list may already have been reclaimed.
  return std::max(usage - reclaimable, std::min(usage, StatBytes(stat, "anon")));
}

Bytes UnreclaimableV1(Bytes usage, Bytes kernel_usage, std::string_view stat) {
  const Bytes anonymous = StatBytes(stat, "total_rss");
  // v1 does not tell page tables and stacks from cached inodes, of which there can be gigabytes.
  const Bytes pinned_kernel = std::min(kernel_usage, 8_MiB + anonymous / 64);
  const Bytes reclaimable = StatBytes(stat, "total_active_file") +
                            StatBytes(stat, "total_inactive_file") + kernel_usage - pinned_kernel;
  return std::max(usage - reclaimable, std::min(usage, anonymous));
}

std::optional<int64_t> ParseRefaults(std::string_view stat) {
  const std::optional<int64_t> file = FindCount(stat, "total_workingset_refault_file");
  if (!file) return FindCount(stat, "total_workingset_refault");  // Before Linux 5.9.
  return *file + FindCount(stat, "total_workingset_refault_anon").value_or(0);
}

std::optional<int64_t> ParseMajorFaults(std::string_view stat) {
  return FindCount(stat, "total_pgmajfault");
}

std::optional<Seconds> ParseStallTime(std::string_view pressure) {
  std::string_view line = TakeUntil(pressure, '\n');
  if (!line.starts_with("some ")) return std::nullopt;
  line.remove_prefix(line.rfind('=') + 1);
  const std::optional<int64_t> total = TakeNumber(line);
  if (!total) return std::nullopt;
  return Seconds(static_cast<double>(*total) / 1e6);
}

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
