#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace headroom {

// The first of `names` in the first folder of PATH that has any as a program.
std::optional<std::string> FindOnPath(std::initializer_list<std::string_view> names);

}  // namespace headroom
