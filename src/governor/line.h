// The order in which running jobs get memory.
#pragma once

#include <optional>
#include <vector>

#include "governor/job.h"

namespace headroom {

// Whether it is a build tool or the like, whose work is to start parts and wait for them.
bool StartsParts(const Job& job);

std::vector<const Job*> Line(const Snapshot& now);
// The job that always gets room, so that the build advances; null if it is another instance's.
const Job* LeaderOf(const Snapshot& now, const std::vector<const Job*>& line);
// Where the first of our jobs that are at work stands among those of all instances.
std::optional<Seconds> PlaceOfFirst(const Snapshot& now, const std::vector<const Job*>& line);

}  // namespace headroom
