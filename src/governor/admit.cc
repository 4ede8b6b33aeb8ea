#include "governor/admit.h"

#include <algorithm>

#include "governor/forecast.h"

namespace headroom {
namespace {

// The instances take turns, longest wait first.
bool OthersGoFirst(const Snapshot& now) {
  return now.others.waiting_since &&
         *now.others.waiting_since < now.waiting_since.value_or(now.now);
}

Bytes Unclaimed(const Snapshot& now) {
  return now.room.free - now.others.yet_to_grow -
         (OthersGoFirst(now) ? now.others.waiting_size : Bytes());
}

// Other instances that claim little of the memory are no reason to wait.
bool IsContested(const Snapshot& now) {
  return now.others.used + now.others.yet_to_grow + now.others.waiting_size > now.room.capacity / 4;
}

bool HasOwnWork(const Snapshot& now) {
  return std::any_of(now.running.begin(), now.running.end(),
                     [](const Attempt& job) { return job.working(); });
}

bool MustKeepClear(const Snapshot& now) {
  const bool for_others =
      now.others.running_alone || (now.others.wants_alone && OthersGoFirst(now));
  return (for_others && IsContested(now)) ||
         std::any_of(now.running.begin(), now.running.end(),
                     [](const Attempt& job) { return job.alone && job.working(); });
}

// An idle job may be a server that never ends, but one that holds memory which is needed gets
// longer to prove that it is not.
bool ShouldOutwaitIdleJobs(const Snapshot& now, const Candidate& job) {
  Bytes held;
  for (const Attempt& idle : now.running) {
    if (idle.holds_its_memory() && idle.still_for < 3 * Attempt::kIdleAfter) held += idle.size;
  }
  return job.estimate.peak > now.room.free && held > std::min(now.room.reserve / 4, 16_MiB);
}

// What a job was killed for, such as a server's compiler, may outlive it. A rerun straight into
// that would be killed too, and it is the last.
bool ShouldOutwaitShortage(const Snapshot& now, const Candidate& job) {
  return job.alone && now.room.headroom < now.room.reserve / 2 &&
         now.now - now.waiting_since.value_or(now.now) < Attempt::kIdleAfter;
}

// Looks for a job that fits beside the room kept for the most urgent one.
const Candidate* FindFiller(const Snapshot& now, std::span<const Candidate> rest,
                            std::span<const Quota> pools, const Forecast& forecast) {
  Estimate smallest_misfit{.peak = Bytes::Unlimited()};
  for (const Candidate& job : rest) {
    const Estimate& estimate = job.estimate;
    const bool no_better =
        estimate.peak >= smallest_misfit.peak &&
        (estimate.duration >= smallest_misfit.duration || estimate.duration <= 0s);
    if (job.alone || no_better || !FitsPool(now, job, pools)) continue;
    if (forecast.SpareWith(Course::Of(estimate, now)) >= Bytes()) return &job;
    smallest_misfit = estimate;
    if (estimate.duration <= 0s) smallest_misfit.duration = Seconds::max();
  }
  return nullptr;
}

}  // namespace

bool IsPlentiful(const Snapshot& now, const Candidate& job, int copies) {
  if (job.alone || MustKeepClear(now)) return false;
  Bytes left = Unclaimed(now) - job.estimate.worst * copies;
  for (const Attempt& other : now.running) {
    if (other.working()) left -= std::max(other.estimate.worst - other.size, Bytes());
  }
  return left >= Bytes();
}

bool FitsPool(const Snapshot& now, const Candidate& job, std::span<const Quota> pools) {
  if (Index(job.pool) >= pools.size() || pools[Index(job.pool)] == Quota{}) return true;
  Bytes weight;
  bool empty = true;
  for (const Attempt& other : now.running) {
    if (other.facts->pool != job.pool) continue;
    empty = false;
    weight += std::max(other.estimate.peak, other.peak);
  }
  return empty || weight + job.estimate.peak <= pools[Index(job.pool)].Of(now.room.capacity);
}

bool CoresAreBusy(const Snapshot& now) {
  double busy = IsContested(now) ? now.others.busy : 0;
  for (const Attempt& job : now.running) {
    if (!job.paused && !job.usage.hosts_ninja) busy += job.busy;
  }
  return HasOwnWork(now) && busy + 0.5 > std::max(now.cores, 1.0);
}

Admission Admit(const Snapshot& now, std::span<const Candidate> ready,
                std::span<const Quota> pools) {
  const auto first = std::find_if(ready.begin(), ready.end(),
                                  [&](const Candidate& job) { return FitsPool(now, job, pools); });
  if (first == ready.end()) return {Hold::kPool, &ready.front()};
  const Candidate* const head = &*first;

  // With nothing at work one job always starts, whatever its size, or the build would never end.
  if (!HasOwnWork(now) && now.others.working == 0) {
    if (ShouldOutwaitIdleJobs(now, *head) || ShouldOutwaitShortage(now, *head)) {
      return {Hold::kMemory, head};
    }
    return {OthersGoFirst(now) ? Hold::kOthers : Hold::kNone, head};
  }
  const bool needs_others_gone = IsContested(now) || head->estimate.peak > now.room.capacity / 4;
  if (MustKeepClear(now) || (head->alone && (HasOwnWork(now) || needs_others_gone))) {
    return {Hold::kAlone, head};
  }

  Forecast forecast(Unclaimed(now));
  for (const Attempt& job : now.running) {
    // What has begun comes first, and freed memory is believed only when it is seen.
    if (job.ending || now.room.thrashing || job.paused) return {Hold::kMemory, head};
    forecast.Add(Course::Of(job, now));
  }

  const Course course = Course::Of(head->estimate, now);
  if (forecast.SpareWith(course) >= Bytes()) return {Hold::kNone, head};
  const Seconds latest =
      now.promise.edge == head->edge ? now.promise.due - now.now : Seconds::max();
  const Promise promise{head->edge,
                        now.now + forecast.Reserve(course, std::max<Seconds>(latest, 0s))};
  const Candidate* const filler = FindFiller(now, {first + 1, ready.end()}, pools, forecast);
  if (filler == nullptr) return {Hold::kMemory, head, promise};
  return {Hold::kNone, filler, promise};
}

}  // namespace headroom
