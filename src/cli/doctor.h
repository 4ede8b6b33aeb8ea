// `headroom doctor`: what a build would find here.
#pragma once

#include <string>

#include "base/result.h"
#include "engine/memory_events.h"

namespace headroom {

Result<std::string> DescribeSurroundings(const MemorySettings& settings);

}  // namespace headroom
