// What a governed build is measured against: stock Ninja at a fixed -j, and the lower bound.
// Neither involves the governor, and both are exact for the recording's curves.
#pragma once

#include <optional>

#include "simulator/recording.h"

namespace headroom::sim {

struct FixedBuild {
  int jobs = 0;
  Seconds time{};
  Bytes peak;  // Of all jobs together.
};

// In Ninja's order: the longest chain of jobs first, and then the manifest's. It stops as soon as
// the peak is over `memory`.
FixedBuild AtFixedJobs(const Recording& recording, int cores, int jobs,
                       Bytes memory = Bytes::Unlimited());

// The fastest -j up to `most_jobs` that never passes `memory`, found with hindsight.
std::optional<FixedBuild> AtBestFixedJobs(const Recording& recording, int cores, int most_jobs,
                                          Bytes memory);

// In seconds of one core.
Seconds TotalWork(const Recording& recording);

// The longest of: work over cores, memory over time divided by the limit, and the longest chain.
Seconds LowerBound(const Recording& recording, int cores, Bytes memory);

}  // namespace headroom::sim
