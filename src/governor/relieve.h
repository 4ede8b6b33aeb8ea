// Decides what to do about running jobs that will not all fit: pause some, and if that is not
// enough, end one before the kernel has to.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "governor/snapshot.h"

namespace headroom {

struct Measure {
  enum class Kind : uint8_t {
    kPause,
    kResume,
    kParole,  // Resume for a while although it does not fit: others may be waiting for it.
    kEvict,
    kAbandon,  // End a job for which no room can be made.
  };

  Kind kind;
  EdgeId edge;
};

// The oldest job that is at work, among all instances; null if it is not ours. It is never
// evicted, and so the build always advances.
const Attempt* Leader(const Snapshot& now);

// The job whose eviction loses the least work for the memory it frees, if any would help.
const Attempt* CheapestVictim(const Snapshot& now);
double EvictionCost(const Attempt& job);

// Appends to `measures`. `scratch` is kept by the caller, so that this need not allocate.
void Relieve(const Snapshot& now, std::vector<const Attempt*>& scratch,
             std::vector<Measure>& measures);

}  // namespace headroom
