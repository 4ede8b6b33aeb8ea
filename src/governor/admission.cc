// A compiler reaches its peak late, so jobs whose peaks do not fit together can still overlap, as
// long as one ends before the other has grown. Each job is therefore given a course: a climb, a
// plateau and an end. Added up they forecast the free memory, and a job is admitted if its own
// course fits into that. If the most urgent job does not fit, room is kept for it from the first
// moment at which it would, and smaller jobs may fill the gap. The forecast can be wrong; relief.cc
// then pauses and evicts.
#include "governor/admission.h"

#include <algorithm>

#include "governor/estimates.h"

namespace headroom {
namespace {

// Jobs of unknown length are taken to outlast all others, and to end in the order they began.
constexpr Seconds kUnknownLength = 1e7s;

// Times count from now.
struct Course {
  Bytes size;  // Already held, and given back at the end.
  Bytes rise;
  Seconds start{};
  Seconds climb{};
  Seconds end{};
  double bulge = 0;  // From 0, a straight climb, to 1, one that starts twice as steeply.

  // How much more than now it holds at `time`; negative once it has ended.
  Bytes AddedAt(Seconds time) const {
    if (time < start) return {};
    if (time > end) return Bytes() - size;
    if (time - start >= climb) return rise;
    const double way = (time - start) / climb;
    return rise * (way + bulge * way * (1 - way));
  }
};

// Of a job that waits, the course that it would take if it started now.
Course CourseOf(const Situation& now, const Job& job) {
  const Tuning& tuning = now.tuning;
  const Estimate& estimate = job.estimate;
  const Attempt* const run = job.attempt.get();
  const Seconds work = run != nullptr ? run->work : 0s;
  Course course{.rise = estimate.peak};
  if (run != nullptr) course = {.size = run->size, .rise = job.YetToGrow()};
  if (estimate.duration <= 0s || (run != nullptr && !run->working)) {
    course.end = std::max<Seconds>(kUnknownLength - work, 1s);
    return course;
  }
  const Seconds left = estimate.duration * tuning.lateness - work;
  // One that is overdue is not about to end just because it is overdue.
  course.end = std::max({left, -left, estimate.duration / 32});
  // A job that stays near its peak must have climbed fast. So must a spiky one, to its first spike.
  const double mean = estimate.mean_share;
  const Seconds climb = estimate.duration * std::min(3 * (1 - mean), tuning.slowest_climb * mean);
  // Overbooking relies on pausing a job in time.
  if (estimate.peak * tuning.late_samples.count() > now.room.reserve * climb.count()) return course;

  // Jobs that are mostly far below their peaks seldom reach them together, and when they do,
  // pausing one costs less than always leaving room would.
  const bool bold = estimate.is_guess() && now.work_lost < now.work_done * tuning.affordable_loss;
  const double share = mean * tuning.plateau - (bold ? tuning.guess_discount : 0);
  const Bytes plateau = estimate.peak * std::clamp(share, mean, 1.0);
  course.rise = std::clamp(plateau - course.size, Bytes(), course.rise);
  // A job that is ahead of its course keeps the pace; one that is behind catches up.
  const double share_left = course.rise / std::max(plateau, 1_KiB);
  course.climb = std::clamp<Seconds>(climb - work, 0s, climb * share_left);
  // Compilers grow fastest at first. Without evictions to clear a jam, that must be allowed for.
  course.bulge = estimate.is_guess() ? 0 : share_left;
  return course;
}

class Forecast {
 public:
  explicit Forecast(Bytes free) : free_(free) {}

  void Add(const Course& course) {
    for (Pinch& pinch : pinches_) pinch.free -= course.AddedAt(pinch.time);
    courses_.push_back(course);
    pinches_.push_back({course.end, FreeAt(course.end)});
  }

  bool Fits(const Course& course) const {
    return FreeAt(course.end) >= course.rise &&
           std::all_of(pinches_.begin(), pinches_.end(), [&](const Pinch& pinch) {
             return pinch.time < course.start || pinch.time > course.end ||
                    pinch.free >= course.AddedAt(pinch.time);
           });
  }

  // Keeps room for a job that must wait, from the first moment at which it would fit, or from
  // `latest` if that is sooner. Returns which moment that is.
  Seconds Reserve(const Course& course, Seconds latest) {
    const auto delayed = [&course](Seconds delay) {
      Course later = course;
      later.start = delay;
      later.end += delay;
      return later;
    };
    // It fits ever better as jobs end. If it never does, it runs once the last has ended.
    std::sort(pinches_.begin(), pinches_.end(),
              [](const Pinch& a, const Pinch& b) { return a.time < b.time; });
    Seconds start{};
    if (!pinches_.empty()) {
      const auto too_soon = [&](const Pinch& pinch) { return !Fits(delayed(pinch.time + 1us)); };
      start = std::partition_point(pinches_.begin(), pinches_.end() - 1, too_soon)->time + 1us;
    }
    start = std::min(start, latest);
    Add(delayed(start));
    return start;
  }

 private:
  // Jobs only grow until one ends, so the moments just before the ends are the tight ones.
  struct Pinch {
    Seconds time;
    Bytes free;
  };

  Bytes FreeAt(Seconds time) const {
    Bytes free = free_;
    for (const Course& course : courses_) free -= course.AddedAt(time);
    return free;
  }

  Bytes free_;
  std::vector<Course> courses_;
  std::vector<Pinch> pinches_;
};

// The instances take turns, longest wait first.
bool OthersGoFirst(const Situation& now) {
  return now.others.waiting_since &&
         *now.others.waiting_since < now.waiting_since.value_or(now.now);
}

Bytes Unclaimed(const Situation& now) {
  return now.room.free - now.others.yet_to_grow -
         (OthersGoFirst(now) ? now.others.waiting_size : Bytes());
}

bool IsContested(const Situation& now) {
  return now.others.used + now.others.yet_to_grow + now.others.waiting_size >
         now.room.capacity * now.tuning.contested_share;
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

// Compilers can always be evicted in their favour, so it is enough that the commands which may not
// bear a restart fit beside each other, each with room to be much larger than expected.
bool IsSafeToStart(const Situation& now, const Job& job) {
  if (job.restartable() || job.estimate.safe < now.room.reserve / 4) return true;
  Bytes others;
  for (const Job* other : now.running) {
    if (!other->restartable() && other->attempt->working) others += other->estimate.safe;
  }
  return others == Bytes() || others + job.estimate.safe <= now.room.capacity;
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
  for (const Job* idle : now.running) {
    if (idle->HoldsItsMemory() && idle->attempt->still_for < tuning.stranger_patience) {
      held += idle->attempt->size;
    }
  }
  return job.estimate.peak > now.room.free &&
         held > std::min(now.room.reserve / 4, tuning.too_early_to_tell);
}

}  // namespace

bool IsPlentiful(const Situation& now, const Job& job, int copies) {
  if (job.alone || MustKeepClear(now)) return false;
  Bytes left = Unclaimed(now) - job.estimate.worst * copies;
  for (const Job* other : now.running) {
    const Attempt& run = *other->attempt;
    if (run.working) left -= std::max(other->estimate.worst - run.size, Bytes());
  }
  return left >= Bytes();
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
  double busy = IsContested(now) ? now.others.busy : 0;
  for (const Job* job : now.running) {
    if (!job->paused() && !job->attempt->usage.hosts_ninja) busy += job->attempt->busy;
  }
  return HasOwnWork(now) && busy + 0.5 > std::max(now.cores, 1.0);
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
    if (ShouldOutwait(now, *head)) return {Hold::kMemory, head};
    return {OthersGoFirst(now) ? Hold::kOthers : Hold::kNone, head};
  }
  const bool needs_others_gone =
      IsContested(now) || head->estimate.peak > now.room.capacity * now.tuning.contested_share;
  if (MustKeepClear(now) || (head->alone && (HasOwnWork(now) || needs_others_gone))) {
    return {Hold::kAlone, head};
  }

  Forecast forecast(Unclaimed(now));
  for (const Job* job : now.running) {
    // What has begun comes first, and freed memory is believed only when it is seen.
    if (job->ending() || job->paused() || now.room.thrashing) return {Hold::kMemory, head};
    forecast.Add(CourseOf(now, *job));
  }
  const Course course = CourseOf(now, *head);
  if (forecast.Fits(course)) return {Hold::kNone, head};
  const Seconds latest = promise.job == head ? promise.due - now.now : Seconds::max();
  promise = {head, now.now + forecast.Reserve(course, std::max<Seconds>(latest, 0s))};
  const auto filler = std::find_if(first + 1, waiting.end(), [&](const Job* job) {
    return !job->alone && may_start(job) && forecast.Fits(CourseOf(now, *job));
  });
  return filler == waiting.end() ? Admission{Hold::kMemory, head} : Admission{Hold::kNone, *filler};
}

}  // namespace headroom
