// Builds a recording with the real governor, on a simulated machine.
#pragma once

#include <vector>

#include "simulator/build.h"
#include "simulator/recording.h"

namespace headroom::sim {

// At Ninja's default -j.
Computer ComputerWith(int cores, Bytes memory);

// The tally's jobs are in the recording's order. So is the log, which may be empty at first.
Tally Replay(const Recording& recording, Computer computer, Log& log);

struct AmpleMemory {
  Bytes memory;
  Seconds time{};
};

// About the least memory with which a learned build is within 5% of one that has all it could use.
AmpleMemory FindAmpleMemory(const Recording& recording, int cores, const Log& learned);

}  // namespace headroom::sim
