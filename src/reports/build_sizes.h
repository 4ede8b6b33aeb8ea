// The sizes of a recent build's jobs, under the names that they have in a profile.
#pragma once

#include <string>
#include <vector>

#include "reports/recent_builds.h"
#include "sizes/job_record.h"

namespace headroom {

struct NamedSize {
  std::string name;  // As in a profile.
  std::string output;
  JobRecord record;  // What later builds should expect. Its peak is zero if that is unknown.
  Bytes measured;    // In this build. Zero if a cache served it.
};

// One for each name, in their order. Of jobs that share a name, such as sccache's client and its
// compiler, the largest counts.
std::vector<NamedSize> SizesOf(const RecentBuild& build);

}  // namespace headroom
