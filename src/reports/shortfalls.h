// Why a job failed for lack of memory, in the words that end its build and that reports repeat.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "engine/memory_events.h"

namespace headroom {

// "the limit is 2 GiB (/sys/fs/cgroup/memory.max)" or "this machine has 16 GiB".
std::string LimitClause(const MemoryLimit& limit);

// Clauses, a line each. The first begins with the job's name.
std::vector<std::string> CauseOf(const Shortfall& job);
std::vector<std::string> AdviceFor(const Shortfall& job);

JsonObject JsonOf(const Shortfall& job);

}  // namespace headroom
