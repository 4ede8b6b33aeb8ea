// Puts any bytes into GitHub's Markdown so that they show as they are, on one line.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace headroom {

// For our own sentences, which may quote a path.
std::string MarkdownText(std::string_view text);

// For a name. Only in code is it safe from becoming a link, a mention or an emoji.
std::string MarkdownCode(std::string_view text);

// A table's row, from cells that are Markdown already.
std::string MarkdownRow(std::initializer_list<std::string> cells);

}  // namespace headroom
