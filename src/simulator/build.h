// The governor's smallest client: builds a graph of simulated jobs as Ninja's loop builds edges.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "simulator/machine.h"
#include "sizes/job_record.h"

namespace headroom::sim {

// What one build leaves for the next, by job.
using Log = std::vector<std::optional<JobRecord>>;

Tally BuildGoverned(const Computer& computer, std::span<const Job> jobs, Log& log);

// As stock Ninja would at `computer.max_jobs`. The first kernel kill ends the build.
Tally BuildAtFixedWidth(const Computer& computer, std::span<const Job> jobs);

// No schedule is shorter, given the cores, the memory and the longest chain.
Seconds LowerBound(const Computer& computer, std::span<const Job> jobs);

Seconds TotalWork(std::span<const Job> jobs);

}  // namespace headroom::sim
