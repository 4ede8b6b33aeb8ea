#include "governor/relieve.h"

#include <algorithm>

namespace headroom {
namespace {

// How far ahead growth is projected: a few samples, and the time that a signal takes.
constexpr Seconds kReactionTime = 40ms;
// How long a job may grow past its known peak before a sample shows it.
constexpr Seconds kOvershootTime = 10ms;
constexpr Seconds kLongestPause = 10s;

// Tuned in the simulator: the share of a victim's work that pauses may cost before it is evicted.
constexpr double kPatience = 0.15;
constexpr Bytes kSmallestVictim = 4_MiB;
constexpr Seconds kHopelessStall = 8s;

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

// An eviction loses work, so a leader that sprints towards a known peak is expected to stop there.
// If it does not, it can still be paused while a victim ends. Where one kill would be the last,
// that is too close a call.
bool MustMakeRoom(const Snapshot& now, const Attempt* leader) {
  Bytes margin = MarginAhead(now, leader);
  if (leader != nullptr && leader->estimate.is_trusted() && leader->can_pause() &&
      !now.room.group_kill) {
    const Bytes rest = leader->yet_to_grow() + leader->growth * (kOvershootTime / 1s);
    margin += std::max(Surge(*leader) - rest, Bytes());
  }
  return margin < Bytes();
}

struct Pacing {
  Bytes greatest_need = Bytes::Unlimited();  // Jobs that have more than this to grow must wait.
  const Attempt* pacemaker = nullptr;        // Runs regardless.
};

// The banker's rule. If the jobs finish one after another, the least needy first, each must find
// room in what is free and what those before it gave back. Jobs grow for as long as that holds.
// A pause loses no work, so with true estimates this alone keeps a build inside its memory.
Pacing SafePacing(const Snapshot& now, std::vector<const Attempt*>& by_need) {
  const Attempt* const leader = Leader(now);
  Bytes free = now.room.free - (leader == nullptr ? now.others.yet_to_grow : Bytes());
  const double horizon = std::clamp<Seconds>(now.since_last * 1.5, kReactionTime, 1s) / 1s;
  // Resuming asks for more room than going on does, so that a job on the edge does not flutter.
  const auto surge = [horizon](const Attempt& job) {
    return job.growth * (job.paused ? 3 * horizon : horizon);
  };
  Bytes needs;
  Bytes surges;
  by_need.clear();
  for (const Attempt& job : now.running) {
    if (!job.can_pause() || job.alone) {
      free -= job.yet_to_grow();
    } else if (job.working()) {
      by_need.push_back(&job);
      needs += job.yet_to_grow();
      surges += surge(job);
    }
  }
  if (needs <= free) return {.pacemaker = leader};

  std::sort(by_need.begin(), by_need.end(),
            [](const Attempt* a, const Attempt* b) { return a->yet_to_grow() < b->yet_to_grow(); });
  Pacing pacing{.greatest_need = Bytes(), .pacemaker = leader};
  for (const Attempt* job : by_need) {
    const Bytes need = job->yet_to_grow();
    // Sampling lets jobs overshoot a little, and the reserve is there to absorb that.
    if (need > free + (now.room.margin - now.room.free)) return pacing;
    pacing.greatest_need = need;
    if (job == by_need.front() && leader != nullptr && !leader->alone) pacing.pacemaker = job;
    surges -= surge(*job);
    if (need > free - surges) return pacing;
    free += job->size;
  }
  return {.pacemaker = leader};
}

// Whether the paused jobs may be waiting for one that in turn waits for them.
bool MayBeDeadlocked(const Attempt& paused, const Attempt* pacemaker) {
  if (pacemaker == nullptr) return paused.paused_for > 6 * kLongestPause;
  return paused.paused_for > kLongestPause &&
         pacemaker->still_for > kLongestPause + pacemaker->estimate.duration;
}

void Pace(const Snapshot& now, const Pacing& pacing, std::vector<Measure>& measures) {
  Bytes margin = MarginAhead(now, pacing.pacemaker);
  for (const Attempt& job : now.running) {
    if (job.ending) continue;
    bool may_run = MustRun(job, pacing.pacemaker);
    if (!may_run && job.yet_to_grow() <= pacing.greatest_need) {
      // The brake: whatever the estimates say, growth must not outrun the sampling.
      margin -= Surge(job);
      may_run = margin >= Bytes();
    }
    if (may_run) {
      if (job.paused) measures.push_back({Measure::Kind::kResume, job.edge});
    } else if (!job.paused) {
      if (job.growing()) measures.push_back({Measure::Kind::kPause, job.edge});
    } else if (MayBeDeadlocked(job, pacing.pacemaker)) {
      measures.push_back({Measure::Kind::kParole, job.edge});
    }
  }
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

// After a wrong guess, many half-grown jobs can sit paused while one runs. Such a jam is slow to
// clear, so once it has cost a little of what redoing one of them would, that one makes way.
const Attempt* Obstacle(const Snapshot& now) {
  int paused = 0;
  bool guessed = false;
  for (const Attempt& job : now.running) {
    paused += job.paused ? 1 : 0;
    guessed |= job.estimate.is_guess() && job.size > now.room.reserve / 4;
  }
  if (paused < 2 || !guessed) return nullptr;
  const Attempt* const victim = Cheapest(now, [](const Attempt& job) {
    return job.paused && job.is_repeatable() && !job.has_last_chance();
  });
  return victim != nullptr && now.lost_to_pauses > victim->work * kPatience ? victim : nullptr;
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
  // A job that keeps being evicted ends up running alone, which idles everything else.
  const double risk = job.has_last_chance() ? 1000 : 1;
  return risk * (job.work + 100ms).count() / (job.usage.size / 1_GiB) +
         (job.is_repeatable() ? 0 : kLastResort);
}

const Attempt* CheapestVictim(const Snapshot& now) {
  Bytes evictable;
  for (const Attempt& job : now.running) evictable += job.can_evict() ? job.usage.size : Bytes();
  const bool would_help = evictable + now.room.margin / 2 > Bytes();
  return Cheapest(now, [&](const Attempt& job) { return job.is_repeatable() || would_help; });
}

void Relieve(const Snapshot& now, std::vector<const Attempt*>& scratch,
             std::vector<Measure>& measures) {
  const Pacing pacing = SafePacing(now, scratch);
  const Attempt* const leader = pacing.pacemaker;
  Pace(now, pacing, measures);

  if (AnyEnding(now)) {
    // Until the victim's memory is back, even the leader must not take the last of it.
    if (leader != nullptr && leader->can_pause() &&
        now.room.headroom - Surge(*leader) < now.room.reserve / 3) {
      std::erase_if(measures, [&](const Measure& other) { return other.edge == leader->edge; });
      if (!leader->paused) measures.push_back({Measure::Kind::kPause, leader->edge});
    }
    return;
  }

  const Attempt* victim = Obstacle(now);
  if (MustMakeRoom(now, leader)) {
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
