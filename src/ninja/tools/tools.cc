#include "ninja/tools/tools.h"

#include <algorithm>

#include "base/spelling.h"
#include "base/text.h"
#include "ninja/tools/load.h"
#include "ninja/tools/memory.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/record.h"
#include "ninja/tools/simulate.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/timeline.h"

namespace headroom {
namespace {

template <Needs kNeeds, Result<int> (*kRun)(Workspace&, const ToolRequest&)>
Result<int> With(const ToolRequest& request) {
  ASSIGN_OR_RETURN(const LoadedBuild build, LoadForTool(request, kNeeds));
  return kRun(*build.workspace, request);
}

Result<int> RunList(const ToolRequest& /*request*/) {
  constexpr size_t kNameWidth = 11;
  Print("ninja subtools:\n");
  for (const Tool& tool : AllTools()) {
    if (tool.summary.empty()) continue;
    const std::string padding(kNameWidth - std::min(kNameWidth, tool.name.size()), ' ');
    Print(Concat(padding, tool.name, "  ", tool.summary, '\n'));
  }
  return 0;
}

constexpr Needs kManifest = Needs::kManifest;
constexpr Needs kLogs = Needs::kManifestAndLogs;

// Ninja's tools come first, in its order, which also settles ties between suggestions.
constexpr Tool kTools[] = {
    {"browse", "browse dependency graph in a web browser", RunBrowse},
    {"clean", "clean built files", With<kManifest, RunClean>},
    {"commands", "list all commands required to rebuild given targets",
     With<kManifest, RunCommands>},
    {"inputs", "list all inputs required to rebuild given targets", With<kManifest, RunInputs>},
    {"multi-inputs", "print one or more sets of inputs required to build targets",
     With<kManifest, RunMultiInputs>},
    {"deps", "show dependencies stored in the deps log", With<kLogs, RunDeps>},
    {"missingdeps", "check deps log dependencies on generated files", With<kLogs, RunMissingDeps>},
    {"graph", "output graphviz dot file for targets", With<kManifest, RunGraph>},
    {"query", "show inputs/outputs for a path", With<kLogs, RunQuery>},
    {"targets", "list targets by their rule or depth in the DAG", With<kManifest, RunTargets>},
    {"compdb", "dump JSON compilation database to stdout", With<kManifest, RunCompdb>},
    {"compdb-targets", "dump JSON compilation database for a given list of targets to stdout",
     With<kManifest, RunCompdbTargets>},
    {"recompact", "recompacts ninja-internal data structures", With<kLogs, RunRecompact>},
    {"restat", "restats all outputs in the build log", RunRestat},
    {"rules", "list all rules", With<kManifest, RunRules>},
    {"cleandead", "clean built files that are no longer produced by the manifest",
     With<kLogs, RunCleanDead>},
    {"urtle", "", RunUrtle},
    {"memory", "show the memory limit and how much memory jobs need", With<kLogs, RunMemory>},
    {"timeline", "draw the last build's jobs and memory as a web page",
     With<kManifest, RunTimeline>},
    {"record", "save the jobs' times and memory, for -t simulate", With<kLogs, RunRecord>},
    {"simulate", "predict the build's time with other cores and memory", RunSimulate},
    {"list", "", RunList},
};

}  // namespace

std::span<const Tool> AllTools() { return kTools; }

Result<const Tool*> FindTool(std::string_view name) {
  SpellChecker spelling(name);
  for (const Tool& tool : kTools) {
    if (tool.name == name) return &tool;
    if (tool.run != RunList) spelling.Consider(tool.name);
  }
  return Error{Concat("unknown tool '", name, "'", spelling.Hint()), /*fatal=*/true};
}

}  // namespace headroom
