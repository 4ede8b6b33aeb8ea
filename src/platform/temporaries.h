#pragma once

#include <chrono>
#include <functional>
#include <string_view>

namespace headroom {

// Removes this user's files in $TMPDIR that are `wanted`, unless they are older than `since`.
void RemoveTemporaries(std::chrono::system_clock::time_point since,
                       const std::function<bool(std::string_view name)>& wanted);

}  // namespace headroom
