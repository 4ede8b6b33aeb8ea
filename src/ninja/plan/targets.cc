#include "ninja/plan/targets.h"

#include "base/path.h"
#include "base/spelling.h"
#include "base/text.h"

namespace headroom {
namespace {

std::string HintForUnknownTarget(const Graph& graph, std::string_view path) {
  if (path == "clean") return ", did you mean 'ninja -t clean'?";
  if (path == "help") return ", did you mean 'ninja -h'?";
  SpellChecker checker(path);
  for (const NodeId node : IdRange<NodeId>(graph.node_count())) checker.Consider(graph.Path(node));
  return checker.Hint();
}

Result<NodeId> FirstMadeFrom(const Workspace& workspace, NodeId node) {
  const Graph& graph = workspace.graph();
  const std::vector<EdgeId> consumers = graph.Consumers(node);
  if (!consumers.empty()) return graph.Outputs(consumers.front()).front();
  for (const NodeId output : workspace.deps_log().Outputs()) {
    const DepsRecord record = workspace.deps_log().Find(output).value_or(DepsRecord());
    for (const NodeId input : record.inputs) {
      if (input == node) return output;
    }
  }
  return Error{Concat('\'', graph.Path(node), "' has no out edge")};
}

}  // namespace

Result<NodeId> FindTarget(const Workspace& workspace, std::string_view name) {
  if (name.empty()) return Error{"empty path"};
  const Graph& graph = workspace.graph();
  std::string path = CanonicalPath(name);
  const bool wants_consumer = path.ends_with('^');
  if (wants_consumer) path.pop_back();
  NodeId node = graph.Find(path);
  if (node == kNone<NodeId> && workspace.options().load_logs) {
    node = graph.Find(CanonicalPath(workspace.StatePath(path)));
  }
  if (node == kNone<NodeId>) {
    return Error{Concat("unknown target '", path, '\'', HintForUnknownTarget(graph, path))};
  }
  return wants_consumer ? FirstMadeFrom(workspace, node) : node;
}

Result<std::vector<NodeId>> FindTargets(const Workspace& workspace,
                                        std::span<const std::string> names) {
  if (names.empty()) return workspace.graph().DefaultTargets();
  std::vector<NodeId> targets;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(targets.emplace_back(), FindTarget(workspace, name));
  }
  return targets;
}

}  // namespace headroom
