// Quantities as messages and reports word them.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "base/duration.h"
#include "base/text.h"

namespace headroom {

// "0.4s", "12s", "3m05s" or "1h20m".
std::string FormatDuration(Seconds duration);

// "1 job" or "3 jobs".
std::string Counted(std::integral auto count, std::string_view noun) {
  return Concat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace headroom
