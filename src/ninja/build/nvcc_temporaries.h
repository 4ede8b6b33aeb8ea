#pragma once

#include <sys/types.h>

#include <ctime>
#include <span>

namespace headroom {

// nvcc leaves files behind when it is ended. This removes those of the processes `pids`, unless
// they are older than `since`, and so belong to an earlier holder of the number.
void RemoveNvccTemporaries(std::span<const pid_t> pids, time_t since);

}  // namespace headroom
