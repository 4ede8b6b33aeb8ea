// A pause loses no work, so it comes first. It follows the banker's rule: if the jobs finish one
// after another, the least needy first, each must find room in what is free and what those before
// it gave back. Jobs grow for as long as that holds, and with true estimates nothing more is
// needed. When estimates are wrong, jobs are also paused before their growth can outrun the
// sampling, and once half the reserve is gone one is evicted, before the kernel has to choose.
#include "governor/relief.h"

#include <algorithm>
#include <cmath>

#include "governor/admission.h"

namespace headroom {
namespace {

using Step = Measure::Step;

Bytes Surge(const Situation& now, const Job& job) {
  return job.attempt->growth * now.tuning.reaction_time.count();
}

bool MustRun(const Job& job, const Job* first) {
  return &job == first || !job.CanPause() || job.attempt->turn > 0s;
}

bool HasLastChance(const Situation& now, const Job& job) {
  return job.evictions + 1 >= now.tuning.evictions_before_alone;
}

bool IsWorthEvicting(const Situation& now, const Job& job) {
  return job.CanEvict() && job.attempt->usage.size >= now.tuning.smallest_victim;
}

// The margin that is left once the jobs that we cannot or will not pause have grown a little more.
Bytes MarginAhead(const Situation& now, const Job* first) {
  Bytes margin = now.room.margin;
  for (const Job* job : now.running) {
    if (!job->ending() && MustRun(*job, first)) margin -= Surge(now, *job);
  }
  return margin;
}

// An eviction loses work, so a job that sprints towards a known peak is expected to stop there. If
// it does not, it can still be paused while a victim ends. Where one kill would be the last, that
// is too close a call.
bool MustMakeRoom(const Situation& now, const Job* first) {
  Bytes margin = MarginAhead(now, first);
  if (first != nullptr && first->estimate.is_trusted() && first->CanPause() &&
      !now.room.group_kill) {
    const Bytes overshoot = first->attempt->growth * now.tuning.overshoot_time.count();
    margin += std::max(Surge(now, *first) - first->YetToGrow() - overshoot, Bytes());
  }
  return margin < Bytes();
}

struct SafeOrder {
  const Job* first = nullptr;                // Runs regardless.
  Bytes greatest_need = Bytes::Unlimited();  // Jobs that have more than this to grow must wait.
};

SafeOrder BankersRule(const Situation& now) {
  const Job* const leader = Leader(now);
  Bytes free = now.room.free - (leader == nullptr ? now.others.yet_to_grow : Bytes());
  const double horizon =
      std::clamp<Seconds>(now.since_last * 1.5, now.tuning.reaction_time, 1s) / 1s;
  Bytes needs;
  std::vector<const Job*> by_need;
  for (const Job* job : now.running) {
    if (!job->CanPause() || job->alone) {
      free -= job->YetToGrow();
    } else if (job->attempt->working) {
      by_need.push_back(job);
      needs += job->YetToGrow();
    }
  }
  if (needs <= free) return {leader};

  std::sort(by_need.begin(), by_need.end(),
            [](const Job* a, const Job* b) { return a->YetToGrow() < b->YetToGrow(); });
  SafeOrder order{leader, Bytes()};
  Bytes slack = Bytes::Unlimited();  // What later jobs may take until the next sample.
  for (const Job* job : by_need) {
    const Bytes need = job->YetToGrow();
    slack -= job->attempt->growth * horizon;
    // Sampling lets jobs overshoot a little, and the reserve is there to absorb that.
    if (need > free + (now.room.margin - now.room.free) || slack < Bytes()) return order;
    order.greatest_need = need;
    // Among commands that may not bear a restart, a guess is no ground for changing the order.
    const bool may_pass =
        leader != nullptr && !leader->alone && (job->restartable() || job->estimate.is_trusted());
    if (job == by_need.front() && may_pass) order.first = job;
    slack = std::min(slack, free - need);
    free += job->attempt->size;
  }
  return {leader};
}

// Whether a paused job may be waiting for one that in turn waits for it.
bool MayBeDeadlocked(const Situation& now, const Job& paused, const Job* first) {
  const Seconds longest = now.tuning.longest_pause;
  if (first == nullptr) return paused.attempt->paused_for > 6 * longest;
  return paused.attempt->paused_for > longest &&
         first->attempt->still_for > longest + first->estimate.duration;
}

Bytes Harmless(const Situation& now) {
  return std::max(now.tuning.too_early_to_tell, now.room.reserve / 16);
}

// Commands that may not bear a restart are paused while still small, so that together they are
// never in the way of an older one whose size is only guessed.
std::vector<const Job*> InTheWayOfElders(const Situation& now) {
  std::vector<const Job*> jobs;
  Bytes younger;
  for (const Job* job : now.running) {
    if (job->restartable() || job->ending() || !job->attempt->working) continue;
    jobs.push_back(job);
    younger += job->attempt->size;
  }
  const auto elder = std::find_if(jobs.begin(), jobs.end(), [&](const Job* job) {
    younger -= job->attempt->size;
    return job->estimate.is_guess() && job->estimate.safe + younger > now.room.capacity;
  });
  jobs.erase(jobs.begin(), elder == jobs.end() ? elder : elder + 1);
  std::erase_if(jobs, [&](const Job* job) { return job->attempt->size <= Harmless(now); });
  return jobs;
}

std::vector<Measure> PauseAndResume(const Situation& now, const SafeOrder& order) {
  std::vector<Measure> measures;
  const Bytes margin = MarginAhead(now, order.first);
  const std::vector<const Job*> in_the_way = InTheWayOfElders(now);
  Bytes unpromised = now.room.free;  // Compilers can be evicted in their favour.
  for (const Job* job : now.running) {
    unpromised += job->restartable() ? job->attempt->size : Bytes();
  }
  // The watcher shares the cores with the jobs, so the more of them run, the longer it takes.
  const Seconds time_to_pause =
      std::max(now.tuning.reaction_time, now.lag * now.tuning.lags_to_pause);
  // Those that go on get the cores of those that are paused, and grow that much faster.
  Bytes top_growth;
  double busy = 0;
  int elders = 0;
  for (Job* job : now.running) {
    if (job->ending()) continue;
    const Attempt& run = *job->attempt;
    bool crowds = std::count(in_the_way.begin(), in_the_way.end(), job) > 0;
    // No eviction will clear a jam of such commands. So one goes on only if it has room to finish,
    // and until their kind is known, only as many grow as have room to be much larger.
    if (!job->restartable() && run.working && job->estimate.is_guess()) {
      const bool unknown = job->estimate.basis == Basis::kFirstGuess && run.size > Harmless(now);
      unpromised -= unknown ? std::max(job->estimate.safe - run.size, Bytes()) : job->YetToGrow();
      const bool could_jam = elders++ >= 2;  // Two can always finish, one after the other.
      crowds |=
          could_jam && (unknown || job->paused()) && unpromised < Bytes() && now.tuning.ramp_up;
    }
    bool may_run = MustRun(*job, order.first);
    if (!may_run && !crowds && job->YetToGrow() <= order.greatest_need) {
      top_growth += run.top_growth;
      busy += run.busy;
      may_run =
          top_growth * (time_to_pause.count() * now.cores / std::max(busy, now.cores)) <= margin;
    }
    if (may_run) {
      if (job->paused()) measures.push_back({Step::kResume, job});
    } else if (!job->paused()) {
      if (run.growing) measures.push_back({Step::kPause, job});
    } else if (MayBeDeadlocked(now, *job, order.first)) {
      measures.push_back({Step::kGiveTurn, job});
    }
  }
  return measures;
}

template <class Predicate>
Job* Cheapest(const Situation& now, const Predicate& eligible) {
  const Job* const leader = Leader(now);
  Job* best = nullptr;
  for (Job* job : now.running) {
    if (job == leader || !IsWorthEvicting(now, *job) || !eligible(*job)) continue;
    if (best == nullptr || EvictionCost(now, *job) <= EvictionCost(now, *best)) best = job;
  }
  return best;
}

// After a wrong guess, many half-grown jobs can sit paused while one runs. Such a jam is slow to
// clear, so once it has cost a little of what redoing one of them would, that one makes way.
Job* Obstacle(const Situation& now) {
  bool guessed = false;
  for (const Job* job : now.running) {
    guessed |= job->estimate.is_guess() && job->attempt->size > now.room.reserve / 4;
  }
  if (PausedInAll(now) < 2 || !guessed) return nullptr;
  Job* const victim = Cheapest(now, [&now](const Job& job) {
    return job.paused() && job.restartable() && !HasLastChance(now, job);
  });
  const bool costly =
      victim != nullptr && now.lost_to_pauses > victim->attempt->work * now.tuning.pause_patience;
  return costly ? victim : nullptr;
}

// Whether a job that cannot be helped by evicting others should be ended.
bool IsHopeless(const Situation& now, const Job& job) {
  const Attempt& run = *job.attempt;
  if (!job.CanEnd()) return false;
  if (run.lost_process && !run.working) return true;
  if (run.size < now.room.reserve / 2) return false;
  const Bytes ahead = now.room.headroom - Surge(now, job);
  if (now.room.group_kill && run.growing && ahead < now.room.reserve / 8) return true;
  // Interrupted, a build keeps what it has made. Guarded, it will need no second chance.
  if (run.growing && ahead < now.room.reserve / 2 && job.CouldBeGuarded(now)) return true;
  if (run.spilled) return run.stuck_for > now.tuning.hopeless_spill;
  const bool can_narrow = job.threads > 1 || (!run.narrowed && run.most_at_once > 1);
  return run.stuck_for > (can_narrow || job.CanSpill(now) ? now.tuning.stall_before_narrowing
                                                          : now.tuning.hopeless_stall);
}

}  // namespace

const Job* Leader(const Situation& now) {
  const Job* oldest = nullptr;
  const Job* unrestartable = nullptr;
  bool has_other_victim = false;
  for (const Job* job : now.running) {
    if (job->ending()) continue;
    const bool working = job->attempt->working;
    if (working && job->alone) return job;
    if (working && oldest == nullptr) {
      oldest = job;
    } else if (IsWorthEvicting(now, *job) || job->spec.runs_once) {
      has_other_victim |= job->restartable();
      if (working && !job->restartable() && unrestartable == nullptr) unrestartable = job;
    }
  }
  if (oldest == nullptr) return nullptr;
  const std::optional<Seconds> theirs = now.others.oldest_start;
  if (theirs && (now.others.running_alone || *theirs < oldest->attempt->started)) return nullptr;
  const bool yields = unrestartable != nullptr && !has_other_victim && oldest->restartable() &&
                      IsWorthEvicting(now, *oldest) && !HasLastChance(now, *oldest);
  return yields ? unrestartable : oldest;
}

double EvictionCost(const Situation& now, const Job& job) {
  constexpr double kLastResort = 1e9;
  // A job that keeps being evicted ends up running alone, which idles everything else.
  const double risk = HasLastChance(now, job) ? 1000 : 1;
  return risk * (job.attempt->work + 100ms).count() / (job.attempt->usage.size / 1_GiB) +
         (job.restartable() ? 0 : kLastResort);
}

Job* CheapestVictim(const Situation& now) {
  Bytes evictable;
  for (const Job* job : now.running) {
    if (job->CanEvict()) evictable += job->attempt->usage.size;
  }
  const bool would_help = evictable + now.room.margin / 2 > Bytes();
  return Cheapest(now, [&](const Job& job) { return job.restartable() || would_help; });
}

int PausedInAll(const Situation& now) {
  const auto ours = static_cast<int>(std::ranges::count_if(now.running, &Job::paused));
  const int theirs = now.others.working - static_cast<int>(std::lround(now.others.busy));
  return ours > 0 && IsContested(now) ? ours + std::max(theirs, 0) : ours;
}

std::vector<Measure> Relieve(const Situation& now) {
  const SafeOrder order = BankersRule(now);
  std::vector<Measure> measures = PauseAndResume(now, order);

  const auto is_leaving = [](const Job* job) { return job->ending() && job->attempt->usage.alive; };
  if (now.others.evicting || std::any_of(now.running.begin(), now.running.end(), is_leaving)) {
    // Until the victim's memory is back, nobody may take the last of it.
    for (Job* job : now.running) {
      if (job != order.first || !job->CanPause()) continue;
      if (now.room.headroom - Surge(now, *job) >= now.room.reserve / 3) continue;
      std::erase_if(measures, [job](const Measure& other) { return other.job == job; });
      if (!job->paused()) measures.push_back({Step::kPause, job});
    }
    return measures;
  }

  Job* victim = Obstacle(now);
  if (MustMakeRoom(now, order.first)) {
    victim = CheapestVictim(now);
    const bool theirs_is_cheaper =
        now.others.victim_cost &&
        (victim == nullptr || *now.others.victim_cost < EvictionCost(now, *victim));
    if (theirs_is_cheaper && now.pressed_for < now.tuning.others_turn_to_evict) return measures;
  }
  const Step step = victim != nullptr ? Step::kEvict : Step::kEnd;
  for (Job* job : now.running) {
    if (step == Step::kEnd && IsHopeless(now, *job) &&
        (victim == nullptr || job->attempt->size > victim->attempt->size)) {
      victim = job;
    }
  }
  if (victim != nullptr) measures.push_back({step, victim});
  return measures;
}

}  // namespace headroom
