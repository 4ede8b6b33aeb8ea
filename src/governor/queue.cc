#include "governor/queue.h"

#include <algorithm>
#include <utility>

#include "governor/admission.h"
#include "governor/estimates.h"

namespace headroom {

void Queue::Add(Job& job) {
  jobs_[job.id] = &job;
  unranked_.insert(job.id);
}

void Queue::Remove(Job& job) {
  Unfile(job);
  jobs_.erase(job.id);
  unranked_.erase(job.id);
}

void Queue::Unrank(Job& job) {
  if (Unfile(job)) unranked_.insert(job.id);
}

bool Queue::Unfile(Job& job) {
  if (!job.urgency) return false;
  Lane& lane = LaneOf(job);
  lane.by_urgency.erase({-*job.urgency, job.id});
  lane.by_size.erase({Bytes() - job.estimate.peak, job.id});
  job.urgency.reset();
  return true;
}

void Queue::Rank(const Situation& now, Job& job) {
  Unfile(job);
  // One thread each packs memory best, as long as there are jobs enough to fill the cores.
  const auto jobs =
      static_cast<double>(size() + now.running.size()) +
      (IsContested(now) ? now.others.working + (now.others.waiting_since ? 1 : 0) : 0);
  EstimateWaiting(now, job, std::max(static_cast<int>(2 * now.cores / jobs), 1));
  const Estimate& estimate = job.estimate;
  const Seconds length = LikelyDuration(now.tuning, estimate.duration, estimate.peak);
  job.urgency = job.alone ? Seconds::max() : job.spec.holds_up + length;
  Lane& lane = LaneOf(job);
  lane.by_urgency[{-*job.urgency, job.id}] = &job;
  lane.by_size[{Bytes() - estimate.peak, job.id}] = &job;
}

bool Queue::Confirm(const Situation& now, Job& job) {
  const Bytes before = job.estimate.peak;
  const Seconds urgency = job.urgency.value_or(0s);
  const double drift = now.tuning.rank_drift;
  Rank(now, job);
  return job.urgency >= urgency * (1 - drift) && job.estimate.peak <= before * (1 + drift) &&
         job.estimate.peak >= before * (1 - drift);
}

std::span<Job* const> Queue::Shortlist(Situation& now) {
  const Tuning& tuning = now.tuning;
  for (const JobId id : std::exchange(unranked_, {})) Rank(now, *jobs_[id]);

  auto next = jobs_.lower_bound(next_to_refresh_);
  to_rerank_ = std::min({to_rerank_, size(), static_cast<size_t>(tuning.most_reranked)});
  for (; to_rerank_ > 0; --to_rerank_) {
    if (next == jobs_.end()) next = jobs_.begin();
    Rank(now, *(next++)->second);
  }
  next_to_refresh_ = next == jobs_.end() ? JobId{} : next->first;

  shortlist_.clear();
  for (auto& [key, lane] : lanes_) {
    // The head decides most, so it must not be there on a stale estimate.
    for (int i = 0; i < tuning.most_reranked && !lane.by_urgency.empty(); ++i) {
      if (Confirm(now, *lane.by_urgency.begin()->second)) break;
    }
    auto urgent = lane.by_urgency.begin();
    for (int i = 0; i < tuning.shortlist && urgent != lane.by_urgency.end(); ++i) {
      shortlist_.push_back((urgent++)->second);
    }
    for (auto sized = lane.by_size.begin(); sized != lane.by_size.end();) {
      shortlist_.push_back(sized->second);
      const Bytes smaller = sized->second->estimate.peak * (1 - tuning.rank_drift) - 1_MiB;
      sized = lane.by_size.lower_bound({Bytes() - smaller, JobId{}});
    }
  }
  std::sort(shortlist_.begin(), shortlist_.end(), [](const Job* a, const Job* b) {
    return a->urgency != b->urgency ? a->urgency > b->urgency : a->id < b->id;
  });
  shortlist_.erase(std::unique(shortlist_.begin(), shortlist_.end()), shortlist_.end());
  now.waiting = static_cast<int>(size());
  return shortlist_;
}

}  // namespace headroom
