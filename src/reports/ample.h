// How much memory it takes for a build never to wait for any.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

struct SizedJob {
  Bytes peak;
  Seconds duration{};
  std::vector<uint32_t> after;  // Positions of the jobs that must finish first.
};

// Replays the jobs with every core busy and the heaviest ready ones first, which is the worst
// order, and returns the most that the running jobs' peaks ever add up to.
Bytes AmpleMemory(std::span<const SizedJob> jobs, int cores);

}  // namespace headroom
