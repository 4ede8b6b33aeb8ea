#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

inline void AppendTo(std::string& text, std::string_view piece) { text += piece; }
inline void AppendTo(std::string& text, char piece) { text += piece; }
void AppendTo(std::string& text, std::integral auto piece) { text += std::to_string(piece); }

// Joins strings, characters and integers. (std::format is newer than our oldest compilers.)
template <class... Pieces>
std::string Concat(const Pieces&... pieces) {
  std::string text;
  (AppendTo(text, pieces), ...);
  return text;
}

// `value` with exactly `decimals` digits after the point.
std::string Fixed(double value, int decimals);

// At least two digits, as a clock shows them.
inline std::string TwoDigits(int64_t number) { return Concat(number < 10 ? "0" : "", number); }

// "%2F", as URLs and profiles spell a byte.
std::string PercentEscape(char byte);

std::string Lowercase(std::string_view text);  // Of ASCII letters only.

// Without the spaces, tabs and line ends at either end.
std::string_view Trim(std::string_view text);

// Removes from `text`, and returns, what precedes the first `separator`, or else all of it.
std::string_view TakeUntil(std::string_view& text, char separator);

// The non-empty runs between any of the `separators`.
std::vector<std::string_view> Split(std::string_view text, std::string_view separators);

inline bool Contains(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

// The number that the whole of `text` spells.
template <std::integral T>
std::optional<T> ParseInteger(std::string_view text, int base = 10) {
  T value{};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, base);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

}  // namespace headroom
