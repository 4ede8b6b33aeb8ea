#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace headroom {

struct ShowIncludes {
  std::string output;                 // What is left to show the user.
  std::vector<std::string> includes;  // Canonical, sorted and unique.
};

// Splits the output of a `deps = msvc` command. An empty `prefix` means the English one.
ShowIncludes FilterShowIncludes(std::string_view output, std::string_view prefix);

}  // namespace headroom
