#pragma once

#include "base/result.h"
#include "ninja/tools/tools.h"

namespace headroom {

// -t simulate: how this build, or a recording, would go on another machine.
Result<int> RunSimulate(const ToolRequest& request);

}  // namespace headroom
