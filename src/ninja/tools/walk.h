#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "ninja/graph/graph.h"

namespace headroom {

// A set of nodes or of edges.
template <class Id>
class IdSet {
 public:
  bool Contains(Id id) const { return Index(id) < members_.size() && members_[Index(id)]; }
  void Erase(Id id) { members_[Index(id)] = false; }

  // Whether `id` is new.
  bool Insert(Id id) {
    if (Contains(id)) return false;
    if (Index(id) >= members_.size()) members_.resize(Index(id) + size_t{1});
    members_[Index(id)] = true;
    return true;
  }

 private:
  std::vector<bool> members_;
};

// Walks depth-first from each of `roots` through inputs of every kind, on a stack of its own, so
// that no chain is too long. `enter` is called each time a node is met and says whether to walk
// its inputs; if so, `leave` is called after them. It is up to `enter` to end cycles.
void WalkInputs(const Graph& graph, std::span<const NodeId> roots,
                const std::function<bool(NodeId node, size_t depth)>& enter,
                const std::function<void(NodeId node)>& leave = nullptr);

// The edges that `targets` need, once each, and each after those that it needs.
std::vector<EdgeId> EdgesNeededBy(const Graph& graph, std::span<const NodeId> targets);

}  // namespace headroom
