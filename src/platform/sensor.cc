#include "platform/sensor.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>

#include "base/text.h"
#include "platform/cgroups.h"
#include "platform/isolation.h"
#include "platform/kernel_file.h"

namespace headroom {

struct Sensor::Sources {
  void ReadMachine(MemoryReading& reading);
  bool ReadLevel(const CgroupLevel& level, MemoryReading& reading);  // Whether it is the tightest.

  bool v2 = false;
  std::deque<CgroupLevel> levels;    // Innermost first. They never move: readings point into them.
  const CgroupLevel* own = nullptr;  // The nearest to us that has the memory controller.
  const CgroupLevel* child = nullptr;
  std::atomic<const CgroupLevel*> glanced = nullptr;  // Null for the machine.
  bool sees_every_level = false;
  Bytes machine_size = Bytes::Unlimited();
  KernelFile meminfo, vmstat, pressure, zfs;
  bool unit_stops = false;
  bool pressure_is_own = false;
  bool kills_are_own = false;
  bool counts_are_own = false;
  std::array<char, 16384> buffer{};
};

namespace {

void ReadFaultCounts(std::string_view stat, MemoryReading& reading) {
  reading.refaults = ParseRefaults(stat);
  reading.major_faults = ParseMajorFaults(stat);
}

// MemAvailable moves in steps of up to hundreds of megabytes, so it will not do for a glance.
Bytes MachinesUse(std::string_view meminfo) {
  return ParseMeminfo(meminfo, "AnonPages:").value_or(Bytes()) +
         ParseMeminfo(meminfo, "Shmem:").value_or(Bytes());
}

// ZFS shrinks its cache down to a minimum when memory is wanted, but MemAvailable leaves it out.
Bytes ShrinkableZfsCache(std::string_view arcstats, Bytes machine_size) {
  Bytes size, least, all;
  while (!arcstats.empty()) {
    std::string_view line = TakeUntil(arcstats, '\n');  // "NAME TYPE VALUE"
    const std::string_view name = TakeWord(line);
    TakeWord(line);
    const Bytes value(TakeNumber(line).value_or(0));
    if (name == "size") size = value;
    if (name == "c_min") least = value;
    if (name == "memory_all_bytes") all = value;
  }
  // LXC shows a container's own meminfo, but the host's cache.
  return all > machine_size * 1.01 ? Bytes() : std::max(Bytes(), size - least);
}

}  // namespace

void Sensor::Sources::ReadMachine(MemoryReading& reading) {
  const std::string_view text = meminfo.Read(buffer);
  const std::optional<Bytes> total = ParseMeminfo(text, "MemTotal:");
  const std::optional<Bytes> available = ParseMeminfo(text, "MemAvailable:");
  reading.free_swap = ParseMeminfo(text, "SwapFree:").value_or(Bytes());
  reading.glance = MachinesUse(text);
  if (!total || !available) return;
  reading.limit = machine_size = *total;
  reading.limit_kind = LimitKind::kMachine;
  reading.limit_file = "/proc/meminfo";
  reading.in_tmpfs = ParseMeminfo(text, "Shmem:").value_or(Bytes());
  reading.headroom = std::min(*total, *available + ShrinkableZfsCache(zfs.Read(buffer), *total));
}

bool Sensor::Sources::ReadLevel(const CgroupLevel& level, MemoryReading& reading) {
  reading.oom_group = reading.oom_group || level.ReadOomGroup();
  if (reading.free_swap > Bytes()) {
    reading.free_swap = std::min(reading.free_swap, level.ReadFreeSwap());
  }
  const CgroupLevel::Limit limit = level.ReadLimit(buffer);
  const bool limited = limit.size < Bytes::Unlimited();
  if (!limited && &level != own) return false;  // memory.stat is the one costly file.

  const std::string_view stat = level.ReadStat(buffer);
  const std::optional<Bytes> used = level.ReadUnreclaimable(stat);
  if (&level == own) {
    reading.own_use = used;
    reading.own_peak = level.ReadPeak();
    if (counts_are_own) ReadFaultCounts(stat, reading);
  }
  const Bytes headroom = limit.size - used.value_or(Bytes());
  if (!limited || headroom >= reading.headroom) return false;
  reading.headroom = headroom;
  reading.glance = used.value_or(Bytes());
  reading.limit = limit.size;
  reading.limit_kind = limit.kind;
  reading.limit_file = limit.file;
  reading.in_tmpfs = Bytes(FindNumber(stat, v2 ? "shmem" : "total_shmem").value_or(0));
  return true;
}

Sensor::Sensor(const std::string& root) : sources_(std::make_unique<Sources>()) {
  Sources& s = *sources_;
  const CgroupPlace place = FindCgroup("memory", root).value_or(CgroupPlace{});
  s.v2 = place.v2;
  for (const std::string& directory : place.directories) {
    const bool outermost = &directory == &place.directories.back();
    if (auto level = CgroupLevel::Open(directory, place.v2, outermost)) {
      s.levels.push_back(std::move(*level));
    }
  }
  // Under v1 a cgroup tells of its ancestors' limits. Under v2 only the true root lacks this file.
  s.sees_every_level = !place.directories.empty() &&
                       KernelFile(place.directories.front() + "/cgroup.procs").exists() &&
                       !KernelFile(place.directories.back() + "/cgroup.events").exists();
  if (!s.levels.empty()) {
    s.own = &s.levels.front();
    s.kills_are_own = s.own->ReadOomKills().has_value();
    s.counts_are_own = ParseMajorFaults(s.own->ReadStat(s.buffer)).has_value();
    if (s.v2) s.pressure = KernelFile(s.own->directory() + "/memory.pressure");
  }
  // With PSI turned off the file is there, but cannot be read.
  s.pressure_is_own = ParseStallTime(s.pressure.Read(s.buffer)).has_value();
  if (!s.pressure_is_own) s.pressure = KernelFile(root + "/proc/pressure/memory");
  if (!s.kills_are_own || !s.counts_are_own) s.vmstat = KernelFile(root + "/proc/vmstat");
  s.meminfo = KernelFile(root + "/proc/meminfo");
  s.zfs = KernelFile(root + "/proc/spl/kstat/zfs/arcstats");
  s.unit_stops = UnitStopsAtOomKill(place, root);
}

Sensor::~Sensor() = default;

MemoryReading Sensor::Read() {
  Sources& s = *sources_;
  MemoryReading reading{.oom_group = s.unit_stops};
  s.ReadMachine(reading);
  const CgroupLevel* tightest = nullptr;
  for (const CgroupLevel& level : s.levels) {
    if (s.ReadLevel(level, reading)) tightest = &level;
  }
  reading.may_hide_limit = tightest == nullptr && !s.sees_every_level;
  if (reading.may_hide_limit) reading.glance = reading.own_use.value_or(reading.glance);
  s.glanced = reading.may_hide_limit ? s.own : tightest;
  if (!s.counts_are_own) ReadFaultCounts(s.vmstat.Read(s.buffer), reading);
  reading.stalled = ParseStallTime(s.pressure.Read(s.buffer));
  reading.oom_kills = ReadOomKills();
  reading.stalled_is_machine_wide = !s.pressure_is_own;
  return reading;
}

Bytes Sensor::Glance() const {
  std::array<char, 8192> buffer;  // NOLINT(*member-init): Read fills what is used.
  if (const CgroupLevel* const level = sources_->glanced) {
    return level->ReadUnreclaimable(level->ReadStat(buffer)).value_or(Bytes());
  }
  return MachinesUse(sources_->meminfo.Read(buffer));
}

std::optional<uint64_t> Sensor::ReadOomKills() {
  Sources& s = *sources_;
  if (!s.kills_are_own) return FindNumber(s.vmstat.Read(s.buffer), "oom_kill");
  const std::optional<int64_t> kills = s.own->ReadOomKills();
  // v1 counts a kill only in the victim's own cgroup.
  if (kills && !s.v2 && s.child != nullptr) return *kills + s.child->ReadOomKills().value_or(0);
  return kills;
}

void Sensor::WatchChild(const std::string& directory) {
  Sources& s = *sources_;
  if (auto level = CgroupLevel::Open(directory, s.v2, /*outermost=*/false)) {
    s.child = &s.levels.emplace_front(std::move(*level));
  }
}

uint64_t Sensor::LimitIdentity() {
  Sources& s = *sources_;
  MemoryReading machine;
  s.ReadMachine(machine);
  Bytes least = machine.limit - Bytes(1);
  const CgroupLevel* limiting = nullptr;
  for (const CgroupLevel& level : s.levels) {
    const Bytes limit = level.ReadLimit(s.buffer).size;
    if (Isolation::IsOne(level.directory())) continue;
    if (limit > least) continue;  // Of equal limits the outer one binds, since it holds more.
    least = limit;
    limiting = &level;
  }
  return limiting != nullptr ? limiting->Identity() : 0;
}

std::string Sensor::Describe() {
  const Sources& s = *sources_;
  const MemoryReading reading = Read();
  std::string text;
  const auto add = [&text](bool present, std::string_view what) {
    if (present) text += Concat(text.empty() ? "" : ", ", what);
  };
  if (s.own != nullptr) add(true, Concat("cgroup v", s.v2 ? '2' : '1', ' ', s.own->directory()));
  add(s.machine_size < Bytes::Unlimited(), "MemAvailable");
  add(s.zfs.exists(), "ZFS's cache");
  add(reading.stalled.has_value(), s.pressure_is_own ? "PSI" : "the machine's PSI");
  add(reading.refaults.has_value(), s.counts_are_own ? "refaults" : "the machine's refaults");
  add(reading.oom_kills.has_value(), s.kills_are_own ? "oom_kill" : "the machine's oom_kill");
  return text.empty() ? "nothing" : text;
}

}  // namespace headroom
