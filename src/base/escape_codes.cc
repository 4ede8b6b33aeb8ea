#include "base/escape_codes.h"

#include <algorithm>

namespace headroom {
namespace {

constexpr char kEscape = '\x1B';

bool IsAsciiLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The length of the colour sequence that `text` starts with, or zero.
size_t ColourSequenceLength(std::string_view text) {
  // Ninja takes a bare reset for text when it ends the line.
  if (!text.starts_with("\x1B[") || text == "\x1B[m") return 0;
  const size_t end = text.find_first_not_of("0123456789;", 2);
  return end != std::string_view::npos && text[end] == 'm' ? end + 1 : 0;
}

size_t VisibleWidth(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const size_t colour = ColourSequenceLength(text);
    if (colour == 0) ++width;
    text.remove_prefix(std::max<size_t>(colour, 1));
  }
  return width;
}

}  // namespace

std::string StripEscapeCodes(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t escape = 0; (escape = text.find(kEscape)) != std::string_view::npos;) {
    plain += text.substr(0, escape);
    text.remove_prefix(escape + 1);
    if (!text.starts_with('[')) continue;
    const auto letter = std::find_if(text.begin(), text.end(), IsAsciiLetter);
    text.remove_prefix(letter == text.end() ? text.size() : letter - text.begin() + 1);
  }
  return plain += text;
}

std::string ElideMiddle(std::string_view line, size_t width) {
  const size_t visible = VisibleWidth(line);
  if (visible <= width) return std::string(line);
  const size_t dots = std::min<size_t>(width, 3);
  const size_t cut_begin = (width - dots) / 2;
  const size_t cut_end = visible - (width - dots - cut_begin);

  std::string elided;
  bool has_dots = false;
  for (size_t column = 0; !line.empty();) {
    if (column == cut_begin && !has_dots) {
      elided.append(dots, '.');
      has_dots = true;
    }
    const size_t colour = ColourSequenceLength(line);
    const size_t length = std::max<size_t>(colour, 1);
    if (colour > 0 || column < cut_begin || column >= cut_end) elided += line.substr(0, length);
    if (colour == 0) ++column;
    line.remove_prefix(length);
  }
  return elided;
}

}  // namespace headroom
