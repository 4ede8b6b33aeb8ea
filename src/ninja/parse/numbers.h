#pragma once

#include <compare>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/text.h"

namespace headroom {

// Ninja reads numbers as C's atoi does: "2x" is 2 and "abc" is 0.
inline int LeadingInteger(std::string_view text) {
  return static_cast<int>(std::strtol(std::string(text).c_str(), nullptr, 10));
}

// The parts of a version that count.
struct MajorMinor {
  explicit MajorMinor(std::string_view text)
      : major_number(LeadingInteger(TakeUntil(text, '.'))), minor_number(LeadingInteger(text)) {}

  auto operator<=>(const MajorMinor&) const = default;

  int major_number;
  int minor_number;
};

}  // namespace headroom
