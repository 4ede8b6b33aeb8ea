// Decides what to do about running jobs that will not all fit.
#pragma once

#include <cstdint>
#include <vector>

#include "governor/job.h"

namespace headroom {

struct Measure {
  enum class Step : uint8_t {
    kPause,
    kResume,
    kGiveTurn,  // Resume for a while although it does not fit: others may be waiting for it.
    kEvict,
    kEnd,  // No room can be made for it, or it hangs since the kernel killed a part of it.
  };

  Step step;
  Job* job;
};

// The job that is never evicted, so that the build always advances; null if it is another
// instance's. It is the oldest at work, unless that would put a command which may not bear a
// restart next in line.
const Job* Leader(const Situation& now);

// The job whose eviction loses the least work for the memory it frees, if any would help.
Job* CheapestVictim(const Situation& now);
double EvictionCost(const Situation& now, const Job& job);

// How many jobs are paused. If any of ours is, those of other instances count too.
int PausedInAll(const Situation& now);

std::vector<Measure> Relieve(const Situation& now);

}  // namespace headroom
