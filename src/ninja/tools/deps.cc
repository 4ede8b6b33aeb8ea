#include "base/text.h"
#include "ninja/plan/targets.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"

namespace headroom {
namespace {

void PrintDepsRecord(const Workspace& workspace, NodeId output) {
  const Graph& graph = workspace.graph();
  const std::string_view path = graph.Path(output);
  const std::optional<DepsRecord> record = workspace.deps_log().Find(output);
  if (!record) return Print(Concat(path, ": deps not found\n"));

  const Result<Timestamp> mtime = workspace.directory().Mtime(path);
  if (!mtime.ok()) PrintError(mtime.error());
  const bool valid = mtime.ok() && *mtime != 0 && *mtime <= record->mtime;
  std::string text = Concat(path, ": #deps ", record->inputs.size(), ", deps mtime ", record->mtime,
                            valid ? " (VALID)\n" : " (STALE)\n");
  for (const NodeId input : record->inputs) text.append("    ").append(graph.Path(input)) += '\n';
  Print(text += '\n');
}

}  // namespace

Result<int> RunDeps(Workspace& workspace, const ToolRequest& request) {
  std::vector<NodeId> outputs;
  if (request.arguments.empty()) {
    const DepsLog& log = workspace.deps_log();
    outputs = log.Outputs();
    std::erase_if(outputs, [&](NodeId output) { return !log.IsLive(output); });
  } else {
    ASSIGN_OR_RETURN(outputs, FindTargets(workspace, request.arguments));
  }
  for (const NodeId output : outputs) PrintDepsRecord(workspace, output);
  return 0;
}

}  // namespace headroom
