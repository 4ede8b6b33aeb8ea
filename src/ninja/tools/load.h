#pragma once

#include <memory>

#include "base/result.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/tools.h"

namespace headroom {

enum class Needs { kManifest, kManifestAndLogs };

// The working directory's build. Tools take the manifest as it is, without regenerating it.
struct LoadedBuild {
  std::unique_ptr<Directory> directory;
  std::unique_ptr<Workspace> workspace;
};

// Prints any warnings.
Result<LoadedBuild> LoadForTool(const ToolRequest& request, Needs needs);

// Loads the edge's dyndep file, if it has one. A tool can do without, so failure is a warning.
void LoadDyndepOrWarn(Workspace& workspace, EdgeId edge);

}  // namespace headroom
