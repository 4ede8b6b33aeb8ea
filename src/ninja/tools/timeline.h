#pragma once

#include "base/result.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/tools.h"

namespace headroom {

// -t timeline: the last build as a web page, or as a trace for Perfetto.
Result<int> RunTimeline(Workspace& workspace, const ToolRequest& request);

}  // namespace headroom
