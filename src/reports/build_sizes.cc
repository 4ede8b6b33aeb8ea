#include "reports/build_sizes.h"

#include <algorithm>
#include <map>

#include "reports/account.h"
#include "sizes/profile.h"

namespace headroom {

std::vector<NamedSize> SizesOf(const RecentBuild& build) {
  const std::vector<Timeline::Attempt>& attempts = build.timeline.attempts;
  const std::vector<SizedJob> shown = JobsOf(build.timeline);
  std::map<std::string, NamedSize> by_name;
  for (size_t i = 0; i < attempts.size(); ++i) {
    const Timeline::Attempt& attempt = attempts[i];
    const bool is_served = shown[i].note == kFromCache;
    if (shown[i].record.peak <= Bytes() && !is_served) continue;
    if (attempt.is_probe()) continue;
    NamedSize job{attempt.details.name, attempt.output, attempt.details.record};
    if (job.name.empty()) job.name = Profile::NameOf({build.folder(), attempt.output});
    if (!is_served) {
      if (job.record.peak <= Bytes()) job.record = {.peak = attempt.peak, .lower_bound = true};
      // A record may hold what is still believed from earlier builds.
      job.measured = std::min(job.record.peak, attempt.peak > Bytes() ? attempt.peak : 1_KiB);
    }
    NamedSize& kept = by_name.try_emplace(job.name, job).first->second;
    if (std::pair(job.measured, job.record.peak) > std::pair(kept.measured, kept.record.peak)) {
      kept = std::move(job);
    }
  }
  std::vector<NamedSize> sizes;
  sizes.reserve(by_name.size());
  for (auto& [name, job] : by_name) sizes.push_back(std::move(job));
  return sizes;
}

}  // namespace headroom
