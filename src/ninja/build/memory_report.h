// Tells the listener what the policy does, and keeps the totals for the closing summary.
#pragma once

#include <string_view>
#include <vector>

#include "engine/memory_events.h"
#include "governor/scheduler.h"
#include "ninja/build/memory_catalog.h"

namespace headroom {

class MemoryReport {
 public:
  MemoryReport(const Scheduler& scheduler, const MemoryCatalog& catalog, MemoryListener& listener,
               bool explain)
      : scheduler_(scheduler), catalog_(catalog), listener_(listener), explain_(explain) {}

  // `startable` is how many jobs -j alone would start now.
  void Sampled(int startable, Bytes limit);
  void Started(const Candidate& job, bool threads_cut);
  void Held();
  void Applied(const Measure& measure);
  void Finished(EdgeId edge, Bytes peak);
  void Evicted(const Attempt& job, const Retry& retry);
  void Retried(const Attempt& job, const Retry& retry, std::string_view what, bool surely_memory);
  void GaveUp(Shortfall shortfall);

  // For how long memory has held jobs back since the last call.
  Seconds TakeWait() { return std::exchange(unclaimed_wait_, 0s); }

  const MemorySummary& summary() const { return summary_; }

 private:
  Setback SetbackOf(const Attempt& job, const Retry& retry, std::string_view what);
  void Explain(std::string_view verb, EdgeId edge, std::string_view detail);

  const Scheduler& scheduler_;
  const MemoryCatalog& catalog_;
  MemoryListener& listener_;
  bool explain_;

  MemorySummary summary_;
  std::vector<RunningJob> running_;
  Seconds sampled_at_{};
  Seconds reported_at_{};
  Seconds held_back_{};
  Seconds unclaimed_wait_{};

  std::pair<Hold, EdgeId> explained_hold_{};
};

}  // namespace headroom
