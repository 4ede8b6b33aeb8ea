#pragma once

#include <string_view>

namespace headroom {

// The release of Ninja whose language, formats and behaviour we implement.
inline constexpr std::string_view kNinjaVersion = "1.13.2";
inline constexpr std::string_view kHeadroomVersion = "0.3.0";

// What `--version` prints. Clients need it to begin with three dotted integers.
std::string_view FullVersion();

}  // namespace headroom
