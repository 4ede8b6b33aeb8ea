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
    kPark,
    kBringBack,
    kSpill,
    kDivide,
    kYield,  // It goes to the back of the line, since it may be waiting for a job that is paused.
    kEvict,
    kEnd,  // No room can be made for it, or it hangs since the kernel killed a part of it.
  };

  Step step;
  Job* job;
  Bytes amount{};  // To park or to spill.
  Division division{};
};

struct Relief {
  std::vector<Measure> measures;
  Bytes wanted;  // What the leader still lacks, which other instances may be able to give.
};

// Tells other instances where our first job stands in line, and what it would cost us to make room.
void AddStanding(const Situation& now, Claim& claim);

Relief Relieve(const Situation& now);

}  // namespace headroom
