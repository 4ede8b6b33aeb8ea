// `headroom report`: what this user's last builds did with their memory, from any folder.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/result.h"
#include "reports/recent_builds.h"

namespace headroom {

// Each file is a path, or "-" for stdout.
struct ReportRequest {
  std::optional<size_t> number;  // Of the build, from 1 for the latest.
  bool json = false;
  std::optional<std::string> page, profile, recording;
};

// Writes the files, and returns what is to be printed.
Result<std::string> AnswerReport(const ReportRequest& request, std::span<const RecentBuild> builds);

}  // namespace headroom
