#include "ninja/plan/targets.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/walk.h"

namespace headroom {
namespace {

constexpr std::string_view kCommandsUsage = R"(usage: ninja -t commands [options] [targets]

options:
  -s     only print the final command to build [target], not the whole chain
)";

std::vector<EdgeId> DistinctProducers(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<EdgeId> edges;
  IdSet<EdgeId> seen;
  for (const NodeId node : nodes) {
    const EdgeId edge = graph.Producer(node);
    if (edge != kNone<EdgeId> && seen.Insert(edge)) edges.push_back(edge);
  }
  return edges;
}

}  // namespace

Result<int> RunCommands(Workspace& workspace, const ToolRequest& request) {
  const auto arguments = ParseToolArguments("commands", request.arguments, {{'s'}}, kCommandsUsage);
  if (!arguments) return 1;
  ASSIGN_OR_RETURN(const auto targets, FindTargets(workspace, arguments->operands));
  const Graph& graph = workspace.graph();
  const std::vector<EdgeId> edges =
      arguments->Has('s') ? DistinctProducers(graph, targets) : EdgesNeededBy(graph, targets);
  for (const EdgeId edge : edges) {
    if (graph.IsPhony(edge)) continue;
    ASSIGN_OR_RETURN(const std::string command, graph.Evaluate(edge, Key::kCommand));
    Print(command + '\n');
  }
  return 0;
}

}  // namespace headroom
