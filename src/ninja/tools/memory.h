#pragma once

#include "base/result.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/tools.h"

namespace headroom {

// -t memory: the limit, and what this build needs of it; as text, JSON or a profile.
Result<int> RunMemory(Workspace& workspace, const ToolRequest& request);

}  // namespace headroom
