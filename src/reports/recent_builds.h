// The timelines of this user's last builds, which outlive their folders.
//
// Each ninja and each `headroom run` keeps its own *run* in a file, with no lock. A reader puts
// together the runs that one command caused, such as the eight ninjas of a `pip install`. Like the
// history it is only a cache: bounded, private, and silent about whatever goes wrong with it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "reports/timeline.h"

namespace headroom {

// Set by `headroom run` to "ID:PROGRAM", which names the build for all the runs below it.
inline constexpr char kBuildVariable[] = "HEADROOM_BUILD";

// Where a run comes from.
struct RunOrigin {
  int64_t began_ms = 0;  // Since the Unix epoch.
  int64_t session = 0;
  int64_t process_group = 0;
  int64_t stream = 0;  // Tells where its stdout led.
  std::string build;   // The value of kBuildVariable.
  std::string folder;

  static RunOrigin OfThisProcess(std::string folder);
};

struct KeptRun {
  RunOrigin origin;
  Timeline timeline;

  static Result<KeptRun> Parse(std::string_view text);
};

struct RecentBuild {
  std::vector<RunOrigin> runs;  // Oldest first.
  Timeline timeline;            // Of them all, from the start of the first.
  size_t longest_run = 0;

  const std::string& folder() const { return runs[longest_run].folder; }
  std::string_view program() const;  // Such as "pip" or "ninja".
};

// The latest first.
std::vector<RecentBuild> BuildsOf(std::vector<KeptRun> runs);

class RecentRuns {
 public:
  static constexpr size_t kMostRuns = 500;
  static constexpr Bytes kMostBytes = 32_MiB;

  static RecentRuns ForThisUser();
  // With an empty `folder` it keeps nothing.
  explicit RecentRuns(std::string folder) : folder_(std::move(folder)) {}

  // Replaces what was kept of the same run, and drops the oldest if there are too many.
  void Keep(const RunOrigin& origin, std::string_view timeline) const;
  void Drop(const RunOrigin& origin) const;  // A run that this process has kept.
  // Takes the commands, which may hold secrets, out of what 0.2 has kept. Keep does so too.
  void Scrub() const;
  std::vector<KeptRun> Since(int64_t began_ms) const;

  const std::string& folder() const { return folder_; }

 private:
  std::string folder_;
};

}  // namespace headroom
