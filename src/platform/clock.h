#pragma once

#include <chrono>

#include "base/duration.h"

namespace headroom {

// The time on a clock that all processes share and that never jumps.
inline Seconds MonotonicNow() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace headroom
