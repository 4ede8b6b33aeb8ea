#pragma once

#include <string_view>

#include "base/duration.h"

namespace headroom {

// Limits that a command puts on itself. Hitting one looks much like running out of memory.
struct OwnLimits {
  Seconds time{};       // From `timeout`; zero if there is none.
  bool memory = false;  // From `ulimit -v` or `prlimit`.
};

OwnLimits ReadOwnLimits(std::string_view command);

}  // namespace headroom
