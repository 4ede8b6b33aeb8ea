#include "ninja/plan/ready_queue.h"

namespace headroom {

void ReadyQueue::Add(EdgeId edge, int32_t priority) {
  const PoolId pool = graph_.PoolOf(edge);
  pools_[Index(pool)].waiting.insert({priority, edge});
  Refill(pool);
}

void ReadyQueue::Restore(EdgeId edge, int32_t priority) {
  admitted_.insert({priority, edge});
  arrivals_.push_back(edge);
}

void ReadyQueue::Release(EdgeId edge) {
  const PoolId pool = graph_.PoolOf(edge);
  --pools_[Index(pool)].places_taken;
  Refill(pool);
}

void ReadyQueue::Refill(PoolId pool) {
  PoolState& state = pools_[Index(pool)];
  const uint32_t depth = graph_.GetPool(pool).depth;
  for (; !state.waiting.empty() && (depth == 0 || state.places_taken < depth);
       ++state.places_taken) {
    arrivals_.push_back(state.waiting.begin()->edge);
    admitted_.insert(state.waiting.extract(state.waiting.begin()));
  }
}

}  // namespace headroom
