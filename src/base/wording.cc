#include "base/wording.h"

#include <algorithm>
#include <cmath>

namespace headroom {

std::string FormatDuration(Seconds duration) {
  if (duration < 9.95s) return Fixed(duration.count(), 1) + "s";
  const int64_t seconds = std::llround(duration.count());
  if (seconds < 60) return Concat(seconds, "s");
  if (seconds < 3600) return Concat(seconds / 60, "m", TwoDigits(seconds % 60), "s");
  return Concat(seconds / 3600, "h", TwoDigits(seconds / 60 % 60), "m");
}

std::string TableRow(std::initializer_list<std::string> numbers, std::string_view name) {
  constexpr size_t kWidth = 10;
  std::string row;
  for (const std::string& number : numbers) {
    row += std::string(kWidth - std::min(kWidth, number.size()), ' ') + number;
  }
  return Concat(row, "  ", name, '\n');
}

std::string EndOfPath(std::string_view path, size_t width) {
  constexpr std::string_view kCut = "...";
  if (path.size() <= width) return std::string(path);
  const size_t slash = std::min(path.find('/', path.size() - width + kCut.size()), path.rfind('/'));
  const bool shortens = slash != std::string_view::npos && slash > kCut.size();
  return shortens ? Concat(kCut, path.substr(slash)) : std::string(path);
}

}  // namespace headroom
