// Generated builds, in families: each is a shape that users have, or one that is hard to schedule.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "simulator/recording.h"

namespace headroom::sim {

class Generator;

struct Family {
  std::string_view name;
  void (*fill)(Generator&);
  bool held_out = false;  // Nothing may be tuned on it.

  // A build that is large enough for `cores`. It is the same on every platform.
  Recording Generate(int cores, uint32_t seed) const;
};

std::span<const Family> Families();

// The same jobs on another day: sizes differ by up to 1% and times by up to 5%.
Recording OnAnotherDay(Recording recording, uint32_t seed);

}  // namespace headroom::sim
