#include "base/markdown.h"

#include "base/text.h"
#include "base/utf8.h"

namespace headroom {

std::string MarkdownText(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    if (Contains("\\`*_[]<>&~$#!", {&c, 1})) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string MarkdownCode(std::string_view text) {
  const std::string shown = Printable(text);
  std::string fence = "`";
  while (Contains(shown, fence)) fence += '`';
  // One space at each end is dropped again, if both ends have one.
  const bool is_padded = shown.empty() || fence.size() > 1 || shown.starts_with(' ');
  const std::string_view pad = is_padded ? " " : "";
  return Concat(fence, pad, shown, pad, fence);
}

std::string MarkdownRow(std::initializer_list<std::string> cells) {
  std::string row = "|";
  for (const std::string& cell : cells) {
    row += ' ';
    for (const char c : cell) {
      // A bar ends a cell even inside code. Readers differ on one that follows two backslashes.
      if (c == '|' && row.ends_with('\\')) row += "x5c";
      if (c == '|') row += '\\';
      row += c;
    }
    row += " |";
  }
  return row + '\n';
}

}  // namespace headroom
