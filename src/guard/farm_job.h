// A farm's worker gives each job's files random names, as in `g++ -c /tmp/distccd_66bb6158.ii`.
// They would tell a reader nothing, and no size could be found under them again.
#pragma once

#include <span>
#include <string>

#include "guard/part_name.h"

namespace headroom {

// If the part is such a job, names it by the client's source, and leaves nothing random in its
// identity. Where the worker does not show the source, it makes the part anonymous.
void NameFarmJob(std::span<const std::string> words, NamedPart& part);

}  // namespace headroom
