#pragma once

#include <string>
#include <string_view>

namespace headroom {

// `text` without ANSI control sequences, for output that does not go to a terminal.
std::string StripEscapeCodes(std::string_view text);

// Cuts the middle out of `line` so that it fills at most `width` columns. Colour sequences take no
// room, and all of them stay, so that what follows the cut keeps its colour.
std::string ElideMiddle(std::string_view line, size_t width);

}  // namespace headroom
