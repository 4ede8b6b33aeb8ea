#include "policy/relieve.h"

#include <algorithm>

namespace headroom {
namespace {

// How far ahead growth is projected: a few samples, and the time that a signal takes.
constexpr Seconds kReactionTime = 40ms;
constexpr Seconds kLongestPause = 10s;
// A paused job is evicted once it has held up an older one for this share of its own work.
constexpr double kPatience = 0.25;
constexpr Bytes kSmallestVictim = 4_MiB;
constexpr Seconds kHopelessStall = 9s;

Bytes Surge(const Attempt& job) { return job.growth * (kReactionTime / 1s); }

bool MustRun(const Attempt& job, const Attempt* leader) {
  return &job == leader || !job.can_pause() || job.parole > 0s;
}

bool AnyEnding(const Snapshot& now) {
  return now.others.evicting || std::any_of(now.running.begin(), now.running.end(),
                                            [](const Attempt& job) { return job.ending; });
}

// The margin that is left once the jobs that we cannot or will not pause have grown a little more.
Bytes MarginAhead(const Snapshot& now, const Attempt* leader) {
  Bytes margin = now.room.margin;
  for (const Attempt& job : now.running) {
    if (!job.ending && MustRun(job, leader)) margin -= Surge(job);
  }
  return margin;
}

// Lets jobs grow, oldest first, for as long as each one leaves room for all older ones to finish.
// A pause loses no work, so with true estimates this alone keeps a build inside its memory.
// Returns the oldest job that has to stay paused.
const Attempt* Pace(const Snapshot& now, const Attempt* leader, Forecast& forecast,
                    std::vector<Measure>& measures) {
  const Bytes free = now.room.free - (leader == nullptr ? now.others.yet_to_grow : Bytes());
  Bytes margin = MarginAhead(now, leader);
  Bytes spare = free;
  for (const Attempt& job : now.running) spare -= job.yet_to_grow();
  const bool all_fit = spare >= Bytes();

  forecast.Reset(free);
  for (const Attempt& job : now.running) {
    if (!all_fit && !job.ending && MustRun(job, leader)) forecast.Add(Course::Of(job));
  }
  const Attempt* first_paused = nullptr;
  bool blocked = false;
  for (const Attempt& job : now.running) {
    if (job.ending) continue;
    if (!MustRun(job, leader) && !blocked) {
      // Stopping asks for a clear lack of room, so that a job on the edge does not flutter.
      const Bytes tolerance = job.paused ? Bytes() : now.room.reserve / 4;
      const Course course = Course::Of(job);
      margin -= Surge(job);
      blocked = margin < Bytes() || (!all_fit && forecast.SpareWith(course) + tolerance < Bytes());
      if (!blocked && !all_fit) forecast.Add(course);
    }
    if (MustRun(job, leader) || !blocked) {
      if (job.paused) measures.push_back({Measure::Kind::kResume, job.edge});
    } else if (!job.paused) {
      if (job.growing()) measures.push_back({Measure::Kind::kPause, job.edge});
    } else if (job.paused_for > kLongestPause + job.work && margin >= Bytes()) {
      measures.push_back({Measure::Kind::kParole, job.edge});
    } else if (first_paused == nullptr) {
      first_paused = &job;
    }
  }
  return first_paused;
}

template <class Predicate>
const Attempt* Cheapest(const Snapshot& now, const Predicate& eligible) {
  const Attempt* const leader = Leader(now);
  const Attempt* best = nullptr;
  for (const Attempt& job : now.running) {
    if (&job == leader || !job.can_evict() || job.usage.size < kSmallestVictim) continue;
    if (eligible(job) && (best == nullptr || EvictionCost(job) <= EvictionCost(*best))) best = &job;
  }
  return best;
}

// After a wrong guess, many half-grown jobs can sit paused while one runs. Waiting then costs more
// than redoing a young job, whose memory lets an older one go on.
const Attempt* Obstacle(const Snapshot& now, const Attempt& held) {
  return Cheapest(now, [&](const Attempt& job) {
    return job.paused && &job > &held && job.is_repeatable() &&
           (job.estimate.is_guess() || held.estimate.is_guess()) &&
           held.paused_for > job.work * kPatience;
  });
}

// Whether a job that cannot be helped by evicting others should be ended.
bool IsHopeless(const Snapshot& now, const Attempt& job) {
  if (!job.can_pause() || job.size < now.room.reserve / 2) return false;
  const Bytes ahead = now.room.headroom - Surge(job);
  if (now.room.group_kill && job.growing() && ahead < now.room.reserve / 8) return true;
  // With fewer threads to fall back on, there is no need to sit out a stall.
  return job.stuck_for > (job.threads > 1 ? 1s : kHopelessStall);
}

}  // namespace

const Attempt* Leader(const Snapshot& now) {
  const Attempt* leader = nullptr;
  for (const Attempt& job : now.running) {
    if (job.ending || !job.working()) continue;
    if (job.alone) return &job;
    if (leader == nullptr) leader = &job;
  }
  const bool theirs = leader != nullptr && now.others.oldest_start &&
                      (now.others.running_alone || *now.others.oldest_start < leader->started);
  return theirs ? nullptr : leader;
}

double EvictionCost(const Attempt& job) {
  constexpr double kLastResort = 1e9;
  return (job.work + 100ms).count() / (job.usage.size / 1_GiB) +
         (job.is_repeatable() ? 0 : kLastResort);
}

const Attempt* CheapestVictim(const Snapshot& now) {
  Bytes evictable;
  for (const Attempt& job : now.running) evictable += job.can_evict() ? job.usage.size : Bytes();
  const bool would_help = evictable + now.room.margin / 2 > Bytes();
  return Cheapest(now, [&](const Attempt& job) { return job.is_repeatable() || would_help; });
}

void Relieve(const Snapshot& now, Forecast& forecast, std::vector<Measure>& measures) {
  const Attempt* const leader = Leader(now);
  const Attempt* const held = Pace(now, leader, forecast, measures);

  if (AnyEnding(now)) {
    // Until the victim's memory is back, even the leader must not take the last of it.
    if (leader != nullptr && leader->can_pause() &&
        now.room.headroom - Surge(*leader) < now.room.reserve / 3) {
      std::erase_if(measures, [&](const Measure& other) { return other.edge == leader->edge; });
      if (!leader->paused) measures.push_back({Measure::Kind::kPause, leader->edge});
    }
    return;
  }

  const Attempt* victim = held != nullptr ? Obstacle(now, *held) : nullptr;
  if (MarginAhead(now, leader) < Bytes()) {
    victim = CheapestVictim(now);
    // Another instance with a cheaper victim gets a moment to act.
    const bool theirs_is_cheaper =
        now.others.victim_cost &&
        (victim == nullptr || *now.others.victim_cost < EvictionCost(*victim));
    if (theirs_is_cheaper && now.pressed_for < 300ms) return;
  }
  if (victim != nullptr) return measures.push_back({Measure::Kind::kEvict, victim->edge});

  const Attempt* largest = nullptr;
  for (const Attempt& job : now.running) {
    if (IsHopeless(now, job) && (largest == nullptr || job.size > largest->size)) largest = &job;
  }
  if (largest != nullptr) measures.push_back({Measure::Kind::kAbandon, largest->edge});
}

}  // namespace headroom
