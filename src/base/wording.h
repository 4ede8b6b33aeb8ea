// Quantities as messages and reports word them.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/duration.h"
#include "base/text.h"

namespace headroom {

// "0.4s", "12s", "3m05s" or "1h20m".
std::string FormatDuration(Seconds duration);

// A line of figures, each at the right of its column, and then a name.
std::string TableRow(std::initializer_list<std::string> numbers, std::string_view name);

// ".../b/c.o": as many of its last parts as fit in `width`, and always the file's whole name.
std::string EndOfPath(std::string_view path, size_t width);

// "1 job" or "3 jobs".
std::string Counted(std::integral auto count, std::string_view noun) {
  return Concat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace headroom
