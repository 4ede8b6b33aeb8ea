// The sizes of the jobs that this user has run, in any folder. It is only a cache: bounded, shared
// by concurrent builds, and silent about whatever goes wrong with it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sizes/job_record.h"

namespace headroom {

class History {
 public:
  // Where it lives, given $XDG_CACHE_HOME and $HOME (empty if unset); empty if neither will do.
  static std::string DirectoryFor(std::string_view xdg_cache_home, std::string_view home);

  static History ForThisUser();

  // Touches no file until it is used. With an empty `directory` it remembers nothing.
  explicit History(std::string directory) : directory_(std::move(directory)) {}

  // What has been seen of it. The last whole run counts, raised by any lower bound noted since.
  std::optional<JobRecord> Find(const JobIdentity& job);

  // Appends at once, so a build that is killed leaves what it had seen. It may be called with a
  // lower bound whenever a running job has grown by a good part. A job below kSmallestPeak is
  // kept only if it ran to its end and took a while.
  void Record(const JobIdentity& job, const JobRecord& record);

  const std::string& directory() const { return directory_; }

  static constexpr Bytes kSmallestPeak = 32_MiB;
  static constexpr size_t kMaxShardBytes = 64 << 10;

 private:
  // Jobs are spread over files by name, so that a build of one job reads one small file.
  static constexpr size_t kShards = 64;

  struct Shard {
    using Line = std::pair<uint64_t, size_t>;  // A name's hash, and where the rest of it begins.
    std::string text;
    std::vector<Line> lines;  // Sorted, so those of one name are together, oldest first.
  };

  const Shard& LoadShard(size_t index);

  std::string directory_;
  std::array<std::optional<Shard>, kShards> shards_;
};

// One file of the history, rewritten to hold a line for each of the jobs that ran most recently
// and to fill at most half of its allowance.
std::string CompactHistoryShard(std::string_view text);

}  // namespace headroom
