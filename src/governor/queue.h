// The jobs that wait. They stand in lanes, one for each pool and class of size, and in each lane
// the most urgent is first: the one with the longest chain of work from its start to the build's
// end. Only the heads of the lanes are weighed for a start, so the cost does not grow with the
// build, and there is always a small job at hand to fill a gap.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "governor/job.h"

namespace headroom {

class Queue {
 public:
  void Add(const Snapshot& now, Job& job);
  void Remove(const Job& job);
  size_t size() const { return places_.size(); }

  // Most urgent first, each with a fresh estimate for all the threads that it asks for.
  std::vector<Job*> Heads(const Snapshot& now);
  Seconds UrgencyOf(const Job& job) const { return -places_.at(job.id).second.first; }
  size_t CountLike(const Job& job) const { return lanes_.at(places_.at(job.id).first).size(); }
  double CountAbove(Bytes size) const;  // Of those in its class of size or a larger one.
  Seconds known_work() const { return known_work_; }
  // About what the `count` largest would hold together, at worst.
  Bytes Largest(int count) const;

 private:
  using Lane = std::pair<int, PoolId>;     // The class of size is negated, so the largest is first.
  using Turn = std::pair<Seconds, JobId>;  // So is the urgency.

  static Lane LaneOf(const Tuning& tuning, const Job& job);
  void File(const Tuning& tuning, Job& job);

  std::map<Lane, std::map<Turn, Job*>> lanes_;
  std::unordered_map<JobId, std::pair<Lane, Turn>> places_;
  Seconds known_work_{};  // The lengths that are known from an earlier build, added up.
};

}  // namespace headroom
