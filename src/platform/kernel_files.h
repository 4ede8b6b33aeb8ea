#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"

// What the kernel's files on memory and processes mean. Nothing here reads or allocates.

namespace headroom {

// The part of a cgroup's `usage` that reclaim cannot free, given its memory.stat. tmpfs is on
// neither list of file pages, so it counts as used.
Bytes UnreclaimableV2(Bytes usage, std::string_view stat);
Bytes UnreclaimableV1(Bytes usage, Bytes kernel_usage, std::string_view stat);

// From a cgroup's memory.stat or from /proc/vmstat.
std::optional<int64_t> ParseRefaults(std::string_view stat);
std::optional<int64_t> ParseMajorFaults(std::string_view stat);

// The "some" total of a pressure file.
std::optional<Seconds> ParseStallTime(std::string_view pressure);

// A field of /proc/meminfo; `key` includes the colon.
std::optional<Bytes> ParseMeminfo(std::string_view meminfo, std::string_view key);

// Of /proc/PID/stat.
struct ProcessStat {
  std::array<char, 16> name{};  // Of its program, cut short; it ends in a NUL.
  char state = '?';
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  bool forked = false;  // And has not called exec since.
  int threads = 0;
  int64_t faults = 0;      // Its own, minor and major.
  int64_t cpu_ticks = 0;   // With those of reaped children.
  int64_t user_ticks = 0;  // The part of them outside the kernel.
  int64_t start_ticks = 0;
  int64_t resident_pages = 0;

  // The first thread turns zombie while the others may run on.
  bool alive() const { return (state != 'Z' && state != 'X') || threads > 1; }
};
std::optional<ProcessStat> ParseProcessStat(std::string_view text);

// Of /proc/PID/statm.
struct ResidentPages {
  int64_t anonymous = 0;
  int64_t mapped = 0;  // From files or shared memory.
};
std::optional<ResidentPages> ParseResidentPages(std::string_view statm);

}  // namespace headroom
