#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

enum class LimitKind : uint8_t {
  kUnknown,     // Nothing can be read here.
  kMachine,     // All of RAM.
  kCgroupMax,   // memory.max or its v1 equivalent: the kernel kills at it.
  kCgroupHigh,  // memory.high: the kernel throttles at it, for ever if need be.
};

// The state of memory at one moment. Whatever this system does not report is absent.
struct MemoryReading {
  // Of the limit with the least headroom, be it on our cgroup, an ancestor or the machine:
  Bytes headroom = Bytes::Unlimited();  // The limit less what cannot be reclaimed; may be negative.
  Bytes limit = Bytes::Unlimited();
  LimitKind limit_kind = LimitKind::kUnknown;
  std::string_view limit_file;  // Lives as long as the sensor.
  Bytes in_tmpfs;  // The part of its use that is files in a tmpfs, or other shared memory.

  Bytes free_swap;         // What jobs could still swap out. It is no part of `headroom`.
  bool oom_group = false;  // One kernel kill would take this process too, or have systemd end it.

  Bytes glance;                 // What Sensor::Glance would have said.
  bool may_hide_limit = false;  // No cgroup's limit is seen to bind, but some are out of sight.

  // Of our own cgroup. After a kill they reveal a limit that a namespace hides.
  std::optional<Bytes> own_use;   // What cannot be reclaimed.
  std::optional<Bytes> own_peak;  // Includes page cache.

  // Running totals, each from one source throughout, so that differences mean something.
  std::optional<Seconds> stalled;  // Time in which some task waited for memory (PSI).
  std::optional<uint64_t> refaults;
  std::optional<uint64_t> major_faults;
  std::optional<uint64_t> oom_kills;
  // Whether `stalled` also counts strangers on the machine, for want of a cgroup's own figure.
  bool stalled_is_machine_wide = true;
};

// Finds out how much more memory this process's children can take. Reading allocates nothing and
// opens nothing, so it keeps time while the system thrashes.
class Sensor {
 public:
  // `root` is put before "/proc" and "/sys".
  explicit Sensor(const std::string& root = "");
  ~Sensor();

  MemoryReading Read();

  // How much is in use under the limit that was tightest at the last Read. Only differences mean
  // anything. It is several times cheaper than Read, and any thread may call it at any time.
  Bytes Glance() const;

  // Just MemoryReading::oom_kills. It has already risen when the victim is reaped.
  std::optional<uint64_t> ReadOomKills();

  // Also heeds the limit of `directory`, a cgroup below our own.
  void WatchChild(const std::string& directory);

  // Equal in all processes whose smallest limit is that of one cgroup; zero if it is the machine's.
  // An Isolation does not count, so that a build inside one shares with the build that made it.
  uint64_t LimitIdentity();

  // What can be sensed here, in a line: "cgroup v2 /sys/fs/cgroup, MemAvailable, PSI, oom_kill".
  std::string Describe();

 private:
  struct Sources;
  std::unique_ptr<Sources> sources_;
};

}  // namespace headroom
