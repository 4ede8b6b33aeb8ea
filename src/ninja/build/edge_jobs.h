// Edges as the governor's jobs: what the manifest, the plan and earlier builds say of each.
#pragma once

#include <span>
#include <vector>

#include "governor/governor.h"
#include "ninja/plan/plan.h"
#include "ninja/store/known_sizes.h"
#include "reports/timeline_recorder.h"

namespace headroom {

inline JobId JobOf(EdgeId edge) { return JobId(Index(edge)); }
inline EdgeId EdgeOf(JobId job) { return EdgeId(Index(job)); }

// The memory limit of each pool, by PoolId. A setting wins over the manifest.
Result<std::vector<Quota>> PoolQuotas(const Workspace& workspace,
                                      std::span<const PoolMemory> settings);

// Tells the governor of those `edges` that will run a command. It knows what each holds up only if
// each comes before those that wait for it. Fails on a bad `ninja_memory`.
Result<> AddJobs(const Workspace& workspace, const Plan& plan, KnownSizes& sizes,
                 std::span<const EdgeId> edges, Governor& governor);

JobFacts FactsOfEdge(const Graph& graph, const KnownSizes& sizes, EdgeId edge);

}  // namespace headroom
