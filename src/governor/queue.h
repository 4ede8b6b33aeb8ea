// The jobs that wait, and which of them are worth weighing for the next start. Nothing is ranked
// until memory binds. From then on each call does a bounded amount of work, however many wait:
// ranks are refreshed a few at a time, and only a shortlist is handed out.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "governor/job.h"

namespace headroom {

class Queue {
 public:
  void Add(Job& job);
  void Remove(Job& job);
  size_t size() const { return jobs_.size(); }

  // The most urgent jobs and some of every size, most urgent first. Valid until the next call.
  // It also brings `now.waiting` up to date.
  std::span<Job* const> Shortlist(Situation& now);
  // Estimates a job afresh. False if it no longer looks as it did when it was ranked.
  bool Confirm(const Situation& now, Job& job);
  // Something has been learned, so this many more are ranked anew before the next shortlist.
  void Rerank(int jobs) { to_rerank_ += jobs; }
  // Call before changing a waiting job's estimate by other means.
  void Unrank(Job& job);

 private:
  // Jobs that can be held back together, by a full pool or for not being restartable, are kept
  // apart so that they cannot crowd the others off the shortlist.
  struct Lane {
    std::map<std::pair<Seconds, JobId>, Job*> by_urgency;  // Negated, so the most urgent is first.
    std::map<std::pair<Bytes, JobId>, Job*> by_size;       // Negated too.
  };

  Lane& LaneOf(const Job& job) { return lanes_[{job.spec.pool, job.restartable()}]; }
  bool Unfile(Job& job);
  void Rank(const Situation& now, Job& job);

  std::map<JobId, Job*> jobs_;
  std::set<JobId> unranked_;
  std::map<std::pair<PoolId, bool>, Lane> lanes_;
  JobId next_to_refresh_{};
  size_t to_rerank_ = 0;
  std::vector<Job*> shortlist_;
};

}  // namespace headroom
