#pragma once

#include <set>
#include <utility>
#include <vector>

#include "ninja/graph/graph.h"

namespace headroom {

// The edges that may start now, most urgent first. An edge in a pool with a depth waits out of
// sight until the pool has a place for it.
class ReadyQueue {
  struct Entry {
    int32_t priority;
    EdgeId edge;
    bool operator<(const Entry& other) const {
      return priority != other.priority ? priority > other.priority : edge < other.edge;
    }
  };

 public:
  struct Iterator {
    std::set<Entry>::const_iterator position;
    EdgeId operator*() const { return position->edge; }
    void operator++() { ++position; }
    bool operator==(const Iterator&) const = default;
  };

  explicit ReadyQueue(const Graph& graph) : graph_(graph), pools_(graph.pool_count()) {}

  bool empty() const { return admitted_.empty(); }
  size_t size() const { return admitted_.size(); }
  EdgeId front() const { return *begin(); }
  // Removing an edge invalidates only the iterators at it.
  Iterator begin() const { return {admitted_.begin()}; }
  Iterator end() const { return {admitted_.end()}; }

  void Add(EdgeId edge, int32_t priority);
  // The edge keeps its place in its pool through these two, until Release.
  void Remove(EdgeId edge, int32_t priority) { admitted_.erase({priority, edge}); }
  void Restore(EdgeId edge, int32_t priority);
  void Release(EdgeId edge);

  // The edges that have come into sight since the last call.
  std::vector<EdgeId> TakeArrivals() { return std::exchange(arrivals_, {}); }

 private:
  struct PoolState {
    uint32_t places_taken = 0;
    std::set<Entry> waiting;
  };

  void Refill(PoolId pool);

  const Graph& graph_;
  std::set<Entry> admitted_;
  std::vector<EdgeId> arrivals_;
  std::vector<PoolState> pools_;
};

}  // namespace headroom
