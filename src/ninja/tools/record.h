#pragma once

#include <span>
#include <string>

#include "base/result.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/tools.h"
#include "simulator/recording.h"

namespace headroom {

// The measured jobs that `targets` need, or without any, all that have been built here. Warns of
// those that are left out, and fails if that is all of them.
Result<sim::Recording> RecordBuild(const Workspace& workspace, std::span<const std::string> targets,
                                   const MemorySettings& settings);

// -t record: writes that to a file.
Result<int> RunRecord(Workspace& workspace, const ToolRequest& request);

}  // namespace headroom
