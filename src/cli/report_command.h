// `headroom report`: what this user's last builds did with their memory, from any folder.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "reports/comparison.h"
#include "reports/recent_builds.h"
#include "simulator/recording.h"

namespace headroom {

// Each file to write is a path, or "-" for stdout.
struct ReportRequest {
  std::optional<size_t> number;  // Of the build, from 1 for the latest.
  bool json = false;
  bool markdown = false;
  std::optional<std::string> page, profile, recording;
  std::optional<std::string> earlier;  // A profile to compare with.
  SizeLimits limits;
};

struct ReportAnswer {
  std::string text;                     // For stdout.
  std::vector<std::string> complaints;  // Of the jobs that went over a limit.
};

// Writes the files too.
Result<ReportAnswer> AnswerReport(const ReportRequest& request,
                                  std::span<const RecentBuild> builds);

// An error unless there is a build of that number.
Result<> CheckBuildNumber(size_t number, std::span<const RecentBuild> builds);
Result<sim::Recording> RecordingOf(const RecentBuild& build);

}  // namespace headroom
