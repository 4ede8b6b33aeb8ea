#include "plan/prefetch.h"

#include <vector>

namespace headroom {
namespace {

// The nodes that `targets` lead to, through the manifest and the deps log.
Table<bool, NodeId> ReachableNodes(const Workspace& workspace, std::span<const NodeId> targets) {
  const Graph& graph = workspace.graph();
  Table<bool, NodeId> reached(graph.node_count(), false);
  std::vector<EdgeId> pending;
  const auto reach = [&](const auto& nodes) {
    for (const NodeId node : nodes) {
      if (reached[node]) continue;
      reached[node] = true;
      const EdgeId edge = graph.Producer(node);
      if (edge == kNone<EdgeId>) continue;
      for (const NodeId output : graph.Outputs(edge)) reached[output] = true;
      pending.push_back(edge);
    }
  };
  reach(targets);
  while (!pending.empty()) {
    const Links links = graph.LinksOf(pending.back());
    pending.pop_back();
    reach(links.Inputs());
    reach(links.Validations());
    if (const auto record = workspace.deps_log().Find(links.Outputs().front()))
      reach(record->inputs);
  }
  return reached;
}

}  // namespace

Table<Timestamp, NodeId> PrefetchMtimes(const Workspace& workspace,
                                        std::span<const NodeId> targets) {
  constexpr size_t kPathsPerBatch = 256;
  const Graph& graph = workspace.graph();
  const FastPaths fast_paths = workspace.options().fast_paths;
  if (fast_paths == FastPaths::kOff) return {};

  const Table<bool, NodeId> reached = ReachableNodes(workspace, targets);
  std::vector<NodeId> nodes;
  for (const NodeId node : IdRange<NodeId>(reached.size())) {
    if (reached[node]) nodes.push_back(node);
  }
  Table<Timestamp, NodeId> mtimes(graph.node_count(), kUnknownMtime);
  ParallelFor(fast_paths, nodes.size(), kPathsPerBatch, [&](size_t first, size_t last) {
    for (size_t i = first; i < last; ++i) {
      const Result<Timestamp> mtime = workspace.directory().Mtime(graph.Path(nodes[i]));
      if (mtime.ok()) mtimes[nodes[i]] = *mtime;
    }
  });
  return mtimes;
}

}  // namespace headroom
