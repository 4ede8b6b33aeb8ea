#include "base/wording.h"

#include <cmath>

namespace headroom {

std::string FormatDuration(Seconds duration) {
  if (duration < 9.95s) return Fixed(duration.count(), 1) + "s";
  const int64_t seconds = std::llround(duration.count());
  const auto two_digits = [](int64_t number) { return Concat(number < 10 ? "0" : "", number); };
  if (seconds < 60) return Concat(seconds, "s");
  if (seconds < 3600) return Concat(seconds / 60, "m", two_digits(seconds % 60), "s");
  return Concat(seconds / 3600, "h", two_digits(seconds / 60 % 60), "m");
}

}  // namespace headroom
