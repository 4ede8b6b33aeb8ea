#include "base/wording.h"

#include <cmath>

namespace headroom {

std::string FormatDuration(Seconds duration) {
  if (duration < 9.95s) return Fixed(duration.count(), 1) + "s";
  const int64_t seconds = std::llround(duration.count());
  if (seconds < 60) return Concat(seconds, "s");
  if (seconds < 3600) return Concat(seconds / 60, "m", TwoDigits(seconds % 60), "s");
  return Concat(seconds / 3600, "h", TwoDigits(seconds / 60 % 60), "m");
}

}  // namespace headroom
