#include "ninja/plan/prefetch.h"

#include <algorithm>
#include <vector>

#include "base/hash.h"
#include "base/path.h"

namespace headroom {
namespace {

// The nodes that `targets` lead to, and perhaps a few more.
std::vector<NodeId> ReachableNodes(const Workspace& workspace, std::span<const NodeId> targets) {
  const Graph& graph = workspace.graph();
  Table<bool, NodeId> reached(graph.node_count(), false);
  std::vector<EdgeId> edges;
  const auto reach = [&](std::span<const NodeId> nodes) {
    for (const NodeId node : nodes) {
      if (std::exchange(reached[node], true)) continue;
      const EdgeId edge = graph.Producer(node);
      if (edge == kNone<EdgeId>) continue;
      for (const NodeId output : graph.Outputs(edge)) reached[output] = true;
      edges.push_back(edge);
    }
  };
  reach(targets);
  size_t edges_with_deps = 0;
  for (size_t i = 0; i < edges.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    edges_with_deps += graph.HasDeps(edges[i]) ? 1 : 0;
    const Links links = graph.LinksOf(edges[i]);
    reach(links.Inputs());
    reach(links.Validations());
  }

  // When most of the deps log is wanted, taking all its paths beats reading every list.
  const DepsLog& log = workspace.deps_log();
  if (edges_with_deps * 2 > log.output_count()) {
    for (const NodeId node : log.Paths()) reached[node] = true;
  } else {
    for (const EdgeId edge : edges) {
      const DepsRecord record = log.Find(graph.Outputs(edge).front()).value_or(DepsRecord());
      for (const NodeId node : record.inputs) reached[node] = true;
    }
  }

  std::vector<NodeId> nodes;
  for (const NodeId node : IdRange<NodeId>(reached.size())) {
    if (reached[node]) nodes.push_back(node);
  }
  return nodes;
}

struct StatRequest {
  uint64_t parent_hash;
  std::string_view parent;
  NodeId node;
};

// For files in one folder. Opening it spares the kernel from walking down to it for each of them.
void StatSiblings(const Workspace& workspace, std::span<const StatRequest> siblings,
                  Table<Timestamp, NodeId>& mtimes) {
  constexpr size_t kFewestWorthOpening = 6;
  const std::string_view parent = siblings.front().parent;
  Result<Directory> folder = Error();
  if (siblings.size() >= kFewestWorthOpening && !parent.empty()) {
    folder = workspace.directory().OpenSubdirectory(parent);
  }
  for (const StatRequest& request : siblings) {
    const std::string_view path = workspace.graph().Path(request.node);
    // The deps log may hold any spelling, and "folder/" has no name within its folder.
    const std::string_view name = path.substr(path.rfind('/') + 1);
    const Result<Timestamp> mtime =
        folder.ok() && !name.empty() ? folder->Mtime(name) : workspace.directory().Mtime(path);
    if (mtime.ok()) mtimes[request.node] = *mtime;
  }
}

void StatBatch(const Workspace& workspace, std::span<const NodeId> nodes,
               Table<Timestamp, NodeId>& mtimes) {
  std::vector<StatRequest> requests;
  requests.reserve(nodes.size());
  for (const NodeId node : nodes) {
    const std::string_view parent = ParentPath(workspace.graph().Path(node));
    requests.push_back({Hash(parent), parent, node});
  }
  std::stable_sort(
      requests.begin(), requests.end(),
      [](const StatRequest& a, const StatRequest& b) { return a.parent_hash < b.parent_hash; });
  for (auto first = requests.begin(); first != requests.end();) {
    const auto last = std::find_if(first, requests.end(),
                                   [&](const StatRequest& r) { return r.parent != first->parent; });
    StatSiblings(workspace, {first, last}, mtimes);
    first = last;
  }
}

}  // namespace

Table<Timestamp, NodeId> PrefetchMtimes(const Workspace& workspace,
                                        std::span<const NodeId> targets) {
  constexpr size_t kPathsPerBatch = 256;
  const FastPaths fast_paths = workspace.options().fast_paths;
  if (fast_paths == FastPaths::kOff) return {};
  const std::vector<NodeId> nodes = ReachableNodes(workspace, targets);
  Table<Timestamp, NodeId> mtimes(workspace.graph().node_count(), kUnknownMtime);
  ParallelFor(fast_paths, nodes.size(), kPathsPerBatch, [&](size_t first, size_t last) {
    StatBatch(workspace, std::span(nodes).subspan(first, last - first), mtimes);
  });
  return mtimes;
}

}  // namespace headroom
