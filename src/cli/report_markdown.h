// `headroom report --markdown`: a build as the summary of a CI job.
#pragma once

#include <optional>
#include <string>

#include "reports/comparison.h"
#include "reports/recent_builds.h"

namespace headroom {

std::string BuildAsMarkdown(const RecentBuild& build, const std::optional<Comparison>& comparison);

}  // namespace headroom
