// How memory settings reach the instances that a build starts, however deep.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/memory_events.h"

namespace headroom {

// The variables that ReadMemorySettings reads.
inline constexpr const char* kMemoryVariable = "NINJA_MEMORY";
inline constexpr const char* kPoolsVariable = "NINJA_POOL_MEMORY";
inline constexpr const char* kOuterPoolsVariable = "NINJA_OUTER_POOL_MEMORY";  // May be absent.
inline constexpr const char* kProfileVariable = "NINJA_MEMORY_PROFILE";
inline constexpr const char* kIsolateVariable = "NINJA_MEMORY_ISOLATE";
inline constexpr const char* kSpillVariable = "NINJA_MEMORY_SPILL";

// "NAME=VALUE" for each variable that has to change so that an instance below reads `settings`,
// whatever folder it runs in. `folder` is the absolute one from which relative paths start here.
// By default there is none, and jobs get our environment as it is.
std::vector<std::string> VariablesForChildren(const MemorySettings& settings,
                                              std::string_view folder);

}  // namespace headroom
