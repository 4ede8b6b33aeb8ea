#include "ninja/tools/load.h"

#include <string>
#include <vector>

#include "ninja/parse/dyndep.h"
#include "ninja/tools/messages.h"

namespace headroom {

Result<LoadedBuild> LoadForTool(const ToolRequest& request, Needs needs) {
  ASSIGN_OR_RETURN(Directory directory, Directory::Open("."));
  LoadedBuild build{std::make_unique<Directory>(std::move(directory))};
  std::vector<std::string> warnings;
  auto workspace = Workspace::Load(*build.directory,
                                   {.manifest = request.manifest,
                                    .phony_cycle_is_error = request.phony_cycle_is_error,
                                    .load_logs = needs == Needs::kManifestAndLogs,
                                    .dry_run = request.dry_run},
                                   warnings);
  for (const std::string& warning : warnings) PrintWarning(warning);
  ASSIGN_OR_RETURN(build.workspace, std::move(workspace));
  return build;
}

void LoadDyndepOrWarn(Workspace& workspace, EdgeId edge) {
  Graph& graph = workspace.graph();
  const Result<> loaded = LoadDyndepFile(workspace.directory(), graph, graph.DyndepFile(edge));
  if (!loaded.ok()) PrintWarning(loaded.error().message + '\n');
}

}  // namespace headroom
