// Builds a recording with the real governor, on a simulated machine. This is the governor's
// smallest client: it offers jobs as Ninja's loop offers edges.
#pragma once

#include <optional>
#include <vector>

#include "simulator/machine.h"
#include "sizes/job_record.h"

namespace headroom::sim {

// What one build leaves for the next, by job.
using Log = std::vector<std::optional<JobRecord>>;

// At Ninja's default -j.
Computer ComputerWith(int cores, Bytes memory);

// The tally's jobs are in the recording's order. So is the log, which may be empty at first.
Tally Replay(const Recording& recording, const Computer& computer, Log& log);

}  // namespace headroom::sim
