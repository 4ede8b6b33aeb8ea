#include "ninja/tools/walk.h"

namespace headroom {

void WalkInputs(const Graph& graph, std::span<const NodeId> roots,
                const std::function<bool(NodeId node, size_t depth)>& enter,
                const std::function<void(NodeId node)>& leave) {
  struct Level {
    NodeId owner;
    std::span<const NodeId> unwalked;
  };
  std::vector<Level> stack = {{kNone<NodeId>, roots}};
  while (!stack.empty()) {
    Level& level = stack.back();
    if (level.unwalked.empty()) {
      if (leave && stack.size() > 1) leave(level.owner);
      stack.pop_back();
      continue;
    }
    const NodeId node = level.unwalked.front();
    level.unwalked = level.unwalked.subspan(1);
    if (!enter(node, stack.size() - 1)) continue;
    const EdgeId edge = graph.Producer(node);
    stack.push_back({node, edge == kNone<EdgeId> ? Graph::Nodes() : graph.Inputs(edge)});
  }
}

std::vector<EdgeId> EdgesNeededBy(const Graph& graph, std::span<const NodeId> targets) {
  std::vector<EdgeId> edges;
  IdSet<EdgeId> seen;
  const auto enter = [&](NodeId node, size_t) {
    const EdgeId edge = graph.Producer(node);
    return edge != kNone<EdgeId> && seen.Insert(edge);
  };
  WalkInputs(graph, targets, enter, [&](NodeId node) { edges.push_back(graph.Producer(node)); });
  return edges;
}

}  // namespace headroom
