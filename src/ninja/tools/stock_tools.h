// The tools that Ninja has too, each in the file of its name or of its twin. The table in tools.cc
// says what is loaded for each. What they print, help included, is what Ninja prints.
#pragma once

#include "base/result.h"
#include "ninja/tools/tools.h"

namespace headroom {

class Workspace;

Result<int> RunBrowse(const ToolRequest& request);
Result<int> RunRestat(const ToolRequest& request);
Result<int> RunUrtle(const ToolRequest& request);

Result<int> RunClean(Workspace& workspace, const ToolRequest& request);
Result<int> RunCleanDead(Workspace& workspace, const ToolRequest& request);
Result<int> RunCommands(Workspace& workspace, const ToolRequest& request);
Result<int> RunCompdb(Workspace& workspace, const ToolRequest& request);
Result<int> RunCompdbTargets(Workspace& workspace, const ToolRequest& request);
Result<int> RunDeps(Workspace& workspace, const ToolRequest& request);
Result<int> RunGraph(Workspace& workspace, const ToolRequest& request);
Result<int> RunInputs(Workspace& workspace, const ToolRequest& request);
Result<int> RunMissingDeps(Workspace& workspace, const ToolRequest& request);
Result<int> RunMultiInputs(Workspace& workspace, const ToolRequest& request);
Result<int> RunQuery(Workspace& workspace, const ToolRequest& request);
Result<int> RunRecompact(Workspace& workspace, const ToolRequest& request);
Result<int> RunRules(Workspace& workspace, const ToolRequest& request);
Result<int> RunTargets(Workspace& workspace, const ToolRequest& request);

}  // namespace headroom
