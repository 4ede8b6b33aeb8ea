// Decides what to do about running jobs that will not all fit.
#pragma once

#include <cstdint>
#include <vector>

#include "governor/job.h"

namespace headroom {

struct Decision {
  enum class Step : uint8_t {
    kPause,
    kResume,
    kPark,
    kBringBack,
    kSpill,
    kDivide,
    kYield,  // It goes to the back of the line, since it may be waiting for a job that is paused.
    kEvict,
    kEnd,  // No room can be made for it, or it hangs since the kernel killed a part of it.
  };

  Step step;
  const Job* job;
  Bytes size{};  // To park or to spill, or of the smallest part.
};

struct Relief {
  std::vector<Decision> decisions;
  Bytes wanted;  // What the leader still lacks, which other instances may be able to give.
};

Relief Relieve(const Snapshot& now);

// Tells other instances where our first job stands in line, and what it would cost us to make room.
void AddStanding(const Snapshot& now, Claim& claim);

}  // namespace headroom
