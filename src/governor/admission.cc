// A compiler reaches its peak late, so jobs whose peaks do not fit together can still overlap, as
// long as one ends before the other has grown. The running jobs' curves are therefore added up to a
// forecast of the free memory, and a job is admitted if its own curve fits into that. If the most
// urgent job does not fit, room is kept for it from the first moment at which it would, and smaller
// jobs may fill the gap. The forecast can be wrong; relief.cc then pauses and parks.
#include "governor/admission.h"

#include <algorithm>

#include "governor/estimates.h"
#include "governor/forecast.h"

namespace headroom {
namespace {

Bytes Unclaimed(const Situation& now) {
  return now.room.free - now.others.yet_to_grow -
         (OthersGoFirst(now) ? now.others.waiting_size : Bytes());
}

bool HasOwnWork(const Situation& now) {
  return std::any_of(now.running.begin(), now.running.end(),
                     [](const Job* job) { return job->attempt->working; });
}

bool MustKeepClear(const Situation& now) {
  const bool for_others =
      now.others.running_alone || (now.others.wants_alone && OthersGoFirst(now));
  return (for_others && IsContested(now)) ||
         std::any_of(now.running.begin(), now.running.end(),
                     [](const Job* job) { return job->alone && job->attempt->working; });
}

// Where nothing can be parked, commands that may not bear a restart, and whose kind is still
// unknown, ramp up: beyond two, they must fit beside each other, each with room to be much larger
// than expected. Compilers can always be evicted in their favour.
bool IsSafeToStart(const Situation& now, const Job& job) {
  if (now.moves_work || job.restartable() || job.estimate.safe < now.room.reserve / 4) return true;
  int unknown = 0;
  Bytes allowed = job.estimate.safe;
  for (const Job* other : now.running) {
    if (other->restartable() || !other->attempt->working) continue;
    if (other->estimate.basis != Basis::kFirstGuess) continue;
    ++unknown;
    allowed += other->estimate.safe;
  }
  return unknown < 2 || allowed <= now.room.capacity;
}

// Like jobs that start together peak together, wave after wave. Spaced out, more of them fit.
bool WouldKeepStep(const Situation& now, const Job& job) {
  const Estimate& estimate = job.estimate;
  const double share = estimate.peak / std::max(now.room.capacity, 1_MiB);
  if (share * std::min<double>(now.cores, now.waiting) < 1) return false;
  const Seconds gap = estimate.duration * share * estimate.curve.Mean() * now.tuning.stagger;
  return std::ranges::any_of(now.running, [&](const Job* other) {
    return other->attempt->work < gap && other->attempt->working &&
           other->estimate.peak > estimate.peak / 2;
  });
}

// With nothing at work, whether waiting may yet make room for the job.
bool ShouldOutwait(const Situation& now, const Job& job) {
  const Tuning& tuning = now.tuning;
  if (StrangersAreInTheWay(now, job) && now.room.strangers_still_for < tuning.stranger_patience &&
      now.now - now.waiting_since.value_or(now.now) < tuning.longest_outwait) {
    return true;
  }
  // An idle job may be a server that never ends, but one that holds memory which is needed gets
  // longer to prove that it is not.
  Bytes held;
  bool needed = job.deaths > 0 || job.estimate.peak > now.room.free;
  for (const Job* idle : now.running) {
    if (!idle->attempt->usage.hosts_ninja && idle->attempt->still_for < tuning.stranger_patience) {
      held += idle->attempt->size;
      needed |= idle->alone;
    }
  }
  return needed && held > std::min(now.room.reserve / 4, tuning.too_early_to_tell);
}

}  // namespace

bool OthersGoFirst(const Situation& now) {
  return now.others.waiting_since &&
         *now.others.waiting_since < now.waiting_since.value_or(now.now) - now.head_start;
}

bool IsContested(const Situation& now) {
  return now.others.used + now.others.yet_to_grow + now.others.waiting_size >
         now.room.capacity * now.tuning.contested_share;
}

bool IsPlentiful(const Situation& now, const Job& job, int copies) {
  if (job.alone || MustKeepClear(now)) return false;
  Bytes left = Unclaimed(now) - job.estimate.worst * copies;
  Bytes ours;
  for (const Job* other : now.running) {
    const Attempt& run = *other->attempt;
    if (run.working) left -= std::max(other->estimate.worst - run.size, Bytes());
    ours += run.size + other->YetToGrow();
  }
  // Whoever holds enough to make others wait must also wait for them.
  const bool must_share =
      now.others.waiting_since && ours > now.room.capacity * now.tuning.contested_share;
  return left >= Bytes() && !must_share;
}

bool FitsPool(const Situation& now, const Job& job) {
  const uint32_t pool = Index(job.spec.pool);
  if (pool >= now.pools.size() || now.pools[pool] == Quota{}) return true;
  Bytes weight;
  bool empty = true;
  for (const Job* other : now.running) {
    if (other->spec.pool != job.spec.pool) continue;
    empty = false;
    weight += std::max(other->estimate.peak, other->attempt->peak);
  }
  return empty || weight + job.estimate.peak <= now.pools[pool].Of(now.room.capacity);
}

bool CoresAreBusy(const Situation& now) {
  // Instances that wait for each other share the cores, and the next that is free goes by turn.
  const bool shared = now.others.working > 0 && (IsContested(now) || now.others.waiting_since);
  double busy = shared ? now.others.busy + (OthersGoFirst(now) ? 1 : 0) : 0;
  for (const Job* job : now.running) {
    if (!job->paused()) busy += job->attempt->busy;
  }
  return (shared || HasOwnWork(now)) && busy + 0.5 > std::max(now.cores, 1.0);
}

bool StrangersAreInTheWay(const Situation& now, const Job& job) {
  const Bytes reached = WithThreads(now.tuning, job.at_least, job.threads).peak;
  return job.awaits_strangers && now.room.IsCrowdedBy(now.room.strangers) &&
         now.room.headroom < reached * now.tuning.learned_tolerance + now.room.reserve / 2;
}

Admission Admit(const Situation& now, std::span<Job* const> waiting, Promise& promise) {
  const auto may_start = [&now](const Job* job) {
    return FitsPool(now, *job) && (job->alone || IsSafeToStart(now, *job));
  };
  const auto first = std::find_if(waiting.begin(), waiting.end(), may_start);
  if (first == waiting.end()) {
    return {FitsPool(now, *waiting[0]) ? Hold::kMemory : Hold::kPool, waiting[0]};
  }
  Job* const head = *first;

  // With nothing at work one job starts, whatever its size, or the build would never end.
  if (!HasOwnWork(now) && now.others.working == 0) {
    if (ShouldOutwait(now, *head) || std::ranges::any_of(now.running, &Job::ending)) {
      return {Hold::kMemory, head};
    }
    return {OthersGoFirst(now) ? Hold::kOthers : Hold::kNone, head};
  }
  const bool needs_others_gone =
      IsContested(now) || head->estimate.peak > now.room.capacity * now.tuning.contested_share;
  if (MustKeepClear(now) || (head->alone && (HasOwnWork(now) || needs_others_gone))) {
    return {Hold::kAlone, head};
  }

  for (const Job* job : now.running) {
    // What has begun comes first, and freed memory is believed only when it is seen.
    if (job->ending() || job->paused() || now.room.thrashing) return {Hold::kMemory, head};
  }
  Forecast forecast(now, Unclaimed(now), head->estimate.duration);
  if (forecast.Fits(*head) && !WouldKeepStep(now, *head)) return {Hold::kNone, head};
  const Seconds latest = promise.job == head ? promise.due - now.now : Seconds::max();
  promise = {head, now.now + forecast.Reserve(*head, latest)};
  const auto filler = std::find_if(first + 1, waiting.end(), [&](const Job* job) {
    return !job->alone && forecast.Fits(*job) && may_start(job) && !WouldKeepStep(now, *job);
  });
  return filler == waiting.end() ? Admission{Hold::kMemory, head} : Admission{Hold::kNone, *filler};
}

}  // namespace headroom
