// Jobs stand in line for memory, oldest first. Nothing is done to any of them until they would use
// up the margin before the next sample could stop them. Then those at the back are paused, and as
// much of their memory is parked as those in front need to go on. A parked job comes back when it
// is expected to fit. The first in line always gets room: if all the rest is not enough, it is
// spilled. Only a job that cannot be parked is evicted. One with several large processes is first
// divided, and its parts then stand in line like jobs.
#include "governor/relief.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "governor/admission.h"
#include "governor/forecast.h"
#include "governor/line.h"

namespace headroom {
namespace {

using Step = Measure::Step;

Bytes Parkable(const Situation& now, const Job& job) {
  const Attempt& run = *job.attempt;
  const bool may_ask = job.CanPause() && job.CanMove(now) && now.now >= run.next_move_at;
  return may_ask && run.usage.size >= now.tuning.smallest_victim ? run.usage.size : Bytes();
}

bool IsWorthEvicting(const Situation& now, const Job& job) {
  const Attempt& run = *job.attempt;
  const bool stays =
      !job.CanMove(now) || !job.CanPause() ||
      (run.fruitless_moves >= now.tuning.tries_to_move && run.size > now.tuning.small);
  return stays && job.CanEvict() && run.usage.size >= now.tuning.smallest_victim;
}

double EvictionCost(const Situation& now, const Job& job) {
  constexpr double kLastResort = 1e9;
  // A job that keeps being evicted ends up running alone, which idles everything else.
  const double risk = job.evictions + 1 >= now.tuning.evictions_before_alone ? 1000 : 1;
  return risk * (job.attempt->work + 100ms).count() / (job.attempt->usage.size / 1_GiB) +
         (job.restartable() ? 0 : kLastResort);
}

// Of the jobs that cannot be parked, the one whose eviction loses least for the memory it frees.
Job* CheapestVictim(const Situation& now, const Job* leader) {
  Bytes evictable;
  for (const Job* job : now.running) {
    if (job->CanEvict()) evictable += job->attempt->usage.size;
  }
  const bool would_help = evictable + now.room.margin / 2 > Bytes();
  Job* best = nullptr;
  for (Job* job : now.running) {
    if (job == leader || (leader != nullptr && job->attempt->working &&
                          job->attempt->place < leader->attempt->place && !leader->alone)) {
      continue;
    }
    if (!IsWorthEvicting(now, *job) || !(job->restartable() || would_help)) continue;
    if (best == nullptr || EvictionCost(now, *job) <= EvictionCost(now, *best)) best = job;
  }
  return best;
}

// What it would cost us to make room, if we can. Parking costs less than zero.
std::optional<double> CostOfRoom(const Situation& now, const std::vector<Job*>& line,
                                 const Job* leader) {
  for (auto job = line.rbegin(); job != line.rend() && *job != leader; ++job) {
    const Seconds age = now.now - (*job)->attempt->place;
    if (Parkable(now, **job) > Bytes()) return -1 / (1 + age.count());
  }
  const Job* const victim = CheapestVictim(now, leader);
  return victim != nullptr ? std::optional(EvictionCost(now, *victim)) : std::nullopt;
}

// What is kept for a job where memory cannot be had back. A script gets room to be much larger than
// its guess, since it would be the last to be evicted.
Bytes Allowance(const Job& job) {
  const bool is_unsure = !job.restartable() && job.estimate.is_guess() && job.attempt->growing;
  return is_unsure ? std::max(job.estimate.safe - job.attempt->size, Bytes()) : job.YetToGrow();
}

class Reliever {
 public:
  explicit Reliever(const Situation& now)
      : now_(now),
        tuning_(now.tuning),
        line_(Line(now)),
        leader_(LeaderOf(now, line_)),
        // The watcher shares the cores with the jobs, so the more of them run, the longer it takes.
        time_to_pause_(std::max(tuning_.reaction_time, now.lag * tuning_.lags_to_pause)),
        at_the_wall_(IsAtTheWall()),
        all_fit_(!at_the_wall_ && AllAreExpectedToFit()) {}

  Relief Decide() {
    PauseAndResume();
    // The next sample shows the new parts, and room is then made among them.
    const bool is_coming = Divide() || MakeRoom();
    if (leader_ != nullptr) Lead(is_coming);
    if (!is_coming) BringOneBack();
    SpillOrEnd(is_coming);
    return std::move(relief_);
  }

 private:
  void Add(Step step, Job* job, Bytes amount = {}) {
    relief_.measures.push_back({step, job, amount});
  }

  bool IsPausing(const Job* job) const {
    return job->paused() || std::ranges::any_of(relief_.measures, [job](const Measure& measure) {
             return measure.job == job && measure.step == Step::kPause;
           });
  }

  // What a job may take before it can be stopped. One that sprints towards a known peak is expected
  // to stop there, but where one kill would be the last, that is too close a call.
  Bytes Surge(const Job& job) const {
    const Bytes growth = job.attempt->top_growth;
    const Bytes surge = growth * time_to_pause_.count();
    if (!job.estimate.is_trusted() || !job.CanPause() || now_.room.group_kill) return surge;
    const Seconds unseen = std::max(tuning_.overshoot_time, now_.lag * tuning_.lags_to_pause);
    return std::min(surge, job.YetToGrow() + growth * unseen.count());
  }

  bool IsAtTheWall() const {
    Bytes surges;
    double busy = 0;
    for (const Job* job : line_) {
      if (job->paused()) continue;
      surges += Surge(*job);
      busy += job->attempt->busy;
    }
    return surges * (now_.cores / std::max(busy, now_.cores)) > now_.room.margin;
  }

  bool AllAreExpectedToFit() const {
    Bytes wanted = now_.others.yet_to_grow + now_.others.wanted;
    for (const Job* job : line_) wanted += job->YetToGrow() + job->attempt->usage.moves.parked;
    return wanted <= now_.room.free;
  }

  // Once the shortage is over, none is kept off the cores: the last jobs then end together.
  bool HasCore(const Job& job) const {
    return all_fit_ || busy_ + 0.5 <= std::max(now_.cores, 1.0) ||
           job.attempt->busy < tuning_.waiting_core_share || StartsParts(job);
  }

  // A tool that could not be told to use fewer threads, or did not listen, has its surplus parts
  // wait.
  bool IsSurplus(const Job& job) {
    return job.host != nullptr && job.host->attempt->narrowed && !StartsParts(job) &&
           parts_at_work_[job.host] >= job.host->threads;
  }

  // `make -j` would start so many that what cannot be parked of them fills the memory.
  bool TooManyWait() const {
    Bytes held;
    for (const Job* job : line_) {
      if (job->host == nullptr) continue;
      // It may be waiting for the tool.
      if (!job->paused() && !StartsParts(*job) && job->attempt->idle_for > tuning_.long_pause * 2) {
        return false;
      }
      if (job->paused()) held += 1_MiB + std::min(job->attempt->size, tuning_.smallest_victim);
    }
    return held > now_.room.capacity * tuning_.waiting_share && !now_.is_ending;
  }

  void PauseAndResume() {
    const bool too_many_wait = TooManyWait();
    Bytes promised;
    for (Job* job : line_) {
      const Attempt& run = *job->attempt;
      needed_before_.push_back(needed_);
      const bool must_run = job == leader_ || !job->CanPause();
      if (!must_run && job->IsSetAside(tuning_) && run.move != Move::kBringBack) continue;
      const bool must_wait = IsSurplus(*job) || (too_many_wait && StartsParts(*job));
      // Jobs beyond the cores gain nothing by running, and would only fill the memory sooner.
      const bool wants_room =
          must_run || (!must_wait && (HasCore(*job) || !(at_the_wall_ || job->paused())));
      if (wants_room) {
        needed_ += (at_the_wall_ || job->paused() ? Surge(*job) : Bytes()) + run.usage.moves.parked;
        busy_ += run.busy;
        if (run.working && !StartsParts(*job)) ++parts_at_work_[job->host];
      }
      if (must_run) must_have_ = needed_;
      const bool may_run = wants_room && needed_ + promised <= now_.room.margin;
      if (!now_.moves_work) promised += Allowance(*job);
      // Another instance may have counted on the same room. A new order halts one that is under
      // way.
      if (!must_run && run.move == Move::kBringBack && now_.room.margin < Bytes()) {
        Add(Step::kPark, job, tuning_.smallest_victim);
      }
      if (must_run || run.is_parked()) continue;
      if (may_run && job->paused()) Add(Step::kResume, job);
      if (!may_run && !job->paused() && (run.growing || must_wait)) Add(Step::kPause, job);
    }
  }

  // Returns whether any job is to be divided, or divided more finely.
  bool Divide() {
    bool any = false;
    for (Job* job : line_) {
      const Attempt& run = *job->attempt;
      const bool is_tight = at_the_wall_ && now_.moves_work && job->CanMove(now_);
      if (!(is_tight || run.narrowed) || !job->CanPause() || run.move || run.is_parked()) continue;
      const bool is_compiler = job->spec.traits.is_toolchain();
      const Division division{.least = is_compiler ? tuning_.small
                                       : is_tight  ? tuning_.smallest_victim
                                                   : tuning_.smallest_part,
                              .compilers = !is_compiler};
      if (run.division && run.division->least <= division.least) continue;
      const size_t parts = std::max(job->Workers(tuning_).size(),
                                    HeadsOfParts(run.usage.processes, division).size());
      if (std::cmp_less_equal(parts, is_tight ? 1 : job->threads)) continue;
      relief_.measures.push_back({.step = Step::kDivide, .job = job, .division = division});
      any = true;
    }
    return any;
  }

  // Returns whether room is on its way.
  bool MakeRoom() {
    const Bytes margin = now_.room.margin;
    if (leader_ != nullptr) relief_.wanted = std::max(must_have_ - margin, Bytes());
    const bool is_short = must_have_ > margin || now_.others.wanted > Bytes();
    const std::optional<double> theirs = now_.others.victim_cost;
    const std::optional<double> ours = theirs ? CostOfRoom(now_, line_, leader_) : std::nullopt;
    if (theirs && (!ours || *theirs < *ours) &&
        (now_.others.evicting || now_.pressed_for < tuning_.others_turn_to_evict)) {
      return is_short;
    }
    const auto is_leaving = [](const Job* job) {
      return job->ending() && job->attempt->usage.alive;
    };
    if (Park() || now_.others.evicting || std::ranges::any_of(now_.running, is_leaving)) {
      return true;
    }
    Job* const victim = is_short ? CheapestVictim(now_, leader_) : nullptr;
    if (victim == nullptr) return false;
    // A script may not bear a restart, so even the first in line makes way for one.
    const bool makes_way = !victim->restartable() && victim->attempt->working &&
                           leader_ != nullptr && leader_->restartable() &&
                           IsWorthEvicting(now_, *leader_) &&
                           leader_->evictions + 1 < tuning_.evictions_before_alone;
    Add(Step::kEvict, makes_way ? std::exchange(leader_, nullptr) : victim);
    return true;
  }

  bool Park() {
    Bytes coming;
    Bytes growth;
    bool will_try_again = false;
    for (const Job* job : line_) {
      coming += job->attempt->YetToPark();
      growth += job->attempt->is_parked() ? Bytes() : job->attempt->growth;
    }
    // Each order stops a process and walks its pages, so it takes enough for a while.
    const Bytes extra = std::min(now_.room.reserve / 2 + growth * tuning_.park_ahead.count(),
                                 now_.room.reserve * 2);
    for (size_t i = line_.size(); i-- > 0 && line_[i] != leader_;) {
      Job* const job = line_[i];
      const Bytes lacking =
          std::max(needed_before_[i] - now_.room.margin, now_.others.wanted) - coming;
      if (lacking <= Bytes()) break;
      const Bytes amount = std::min(Parkable(now_, *job), lacking + extra);
      will_try_again |= now_.now < job->attempt->next_move_at && job->CanMove(now_) &&
                        job->attempt->fruitless_moves < tuning_.tries_to_move;
      if (amount == Bytes() || job->attempt->move == Move::kPark) continue;
      std::erase_if(relief_.measures, [job](const Measure& other) { return other.job == job; });
      if (!job->paused()) Add(Step::kPause, job);
      Add(Step::kPark, job, amount);
      coming += amount;
    }
    return coming > Bytes() || will_try_again;
  }

  void Lead(bool room_is_coming) {
    const Attempt& run = *leader_->attempt;
    if (run.is_parked()) {
      const bool fits = room_is_coming
                            ? must_have_ <= now_.room.margin
                            : run.usage.moves.parked < now_.room.headroom ||
                                  now_.room.strangers_still_for > tuning_.stranger_patience;
      if (fits && !run.move) Add(Step::kBringBack, leader_);
      if (run.move == Move::kBringBack && room_is_coming &&
          now_.room.headroom < now_.room.reserve / 3) {
        Add(Step::kPark, leader_, tuning_.smallest_victim);
      }
      return;
    }
    // Until that room is there, nobody may take the last of the memory.
    const bool must_wait = (room_is_coming || run.move) && leader_->CanPause() &&
                           now_.room.headroom - Surge(*leader_) < now_.room.reserve / 3;
    if (must_wait != leader_->paused()) Add(must_wait ? Step::kPause : Step::kResume, leader_);
    if (MaySpinOnAnother(*leader_)) Add(Step::kYield, leader_);
  }

  // A job that blocks is no longer at work, and loses its place by that. One that polls does not.
  bool MaySpinOnAnother(const Job& job) const {
    const Attempt& run = *job.attempt;
    const Seconds patience = tuning_.longest_pause + 1s * (run.size / tuning_.slowest_swap);
    if (job.spec.traits.is_restartable() ||
        run.still_for < patience * std::exp2(run.yields) + job.estimate.duration) {
      return false;
    }
    const auto has_waited = [patience](const Job* other) {
      return other->attempt->paused_for > patience;
    };
    return std::ranges::any_of(line_, has_waited) ||
           (IsContested(now_) && now_.others.working > std::lround(now_.others.busy));
  }

  void BringOneBack() {
    if (now_.others.wanted > Bytes() || now_.room.thrashing) return;
    std::optional<Forecast> forecast;
    bool has_kept_room = false;
    for (Job* job : line_) {
      const Attempt& run = *job->attempt;
      // The rest of the memory caches its file.
      if (run.spilled && run.working && !StartsParts(*job) && !job->paused()) return;
      if (!job->IsSetAside(tuning_)) continue;
      if (run.move || job == leader_) return;
      if (!HasCore(*job) || IsSurplus(*job)) continue;
      if (!forecast) forecast.emplace(now_, now_.room.free - now_.others.yet_to_grow, 1s);
      if (needed_ + run.usage.moves.parked + Surge(*job) <= now_.room.free &&
          forecast->Fits(*job)) {
        return Add(run.is_parked() ? Step::kBringBack : Step::kResume, job);
      }
      // Smaller ones may fill the gap, but not put this one off for ever.
      if (!std::exchange(has_kept_room, true)) forecast->Reserve(*job, Seconds::max());
    }
  }

  // As Surge, but cut as fine as can be: a job that is spilled is slower for the rest of its life.
  Bytes LastStep(const Job& job) const {
    if (job.too_large || now_.room.group_kill) return Surge(job);
    const Seconds unseen = std::max(2 * tuning_.overshoot_time, now_.lag * tuning_.lags_to_pause);
    const Bytes step = job.attempt->growth * unseen.count();
    return job.estimate.is_trusted() ? std::min(step, job.YetToGrow()) : step;
  }

  // How much of a job that nothing else can make room for is to go to its file now.
  Bytes ToSpill(const Job& job, bool room_is_coming) const {
    const Attempt& run = *job.attempt;
    const Room& room = now_.room;
    if (!job.CanMove(now_) || run.move || run.is_parked() || now_.now < run.next_move_at) return {};
    const Bytes excess = run.usage.size - (room.ceiling - room.reserve) * tuning_.kept_share;
    if (run.spilled && excess > room.reserve / 2) return excess;
    if (room_is_coming) return {};
    // A job that only just fits is left alone, unless it has been seen not to.
    const Bytes last =
        std::min(room.reserve / 2, room.group_kill ? room.reserve : tuning_.last_of_memory);
    const Bytes left = (job.too_large ? room.below_ceiling - room.reserve : room.headroom - last) -
                       (leader_ != nullptr ? leader_->attempt->usage.moves.parked : Bytes());
    const bool is_out =
        left < LastStep(job) || (!run.spilled && run.stuck_for > tuning_.stall_before_narrowing);
    return is_out && run.usage.size > room.reserve / 2 ? std::max(excess, room.reserve) : Bytes();
  }

  // Whether a job that cannot be helped in any other way should be ended.
  bool IsHopeless(const Job& job) const {
    const Attempt& run = *job.attempt;
    if (!job.CanEnd() || run.move) return false;
    if (run.lost_process && run.idle_for >= tuning_.idle_after) return true;
    if (run.size < now_.room.reserve / 2 || job.paused()) return false;
    const Bytes ahead = now_.room.headroom - Surge(job);
    if (now_.room.group_kill && run.growing && ahead < now_.room.reserve / 8) return true;
    // With fewer threads it would need no disk, which soon makes up for starting again.
    if (run.spilled && job.threads > 1 &&
        run.peak > now_.room.ceiling * tuning_.spill_before_narrowing) {
      return true;
    }
    if (run.spilled) return run.stuck_for > tuning_.hopeless_spill;
    const bool can_narrow = job.threads > 1 || (!run.narrowed && run.most_at_once > 1);
    return run.stuck_for > (can_narrow ? tuning_.stall_before_narrowing : tuning_.hopeless_stall);
  }

  void SpillOrEnd(bool room_is_coming) {
    Job* hopeless = nullptr;
    for (Job* job : line_) {
      const bool stays = (job == leader_ || !job->CanPause()) && !job->attempt->served;
      if (const Bytes amount = stays ? ToSpill(*job, room_is_coming) : Bytes(); amount > Bytes()) {
        // The first time, the folder has yet to be tried, and a sprint would not wait for that.
        if (!job->attempt->spilled && job->CanPause() && !IsPausing(job)) Add(Step::kPause, job);
        return Add(Step::kSpill, job, amount);
      }
      if (IsHopeless(*job) &&
          (hopeless == nullptr || job->attempt->size > hopeless->attempt->size)) {
        hopeless = job;
      }
    }
    if (hopeless != nullptr && !room_is_coming) Add(Step::kEnd, hopeless);
  }

  const Situation& now_;
  const Tuning& tuning_;
  const std::vector<Job*> line_;
  Job* leader_;
  const Seconds time_to_pause_;
  const bool at_the_wall_;
  const bool all_fit_;

  Bytes needed_;                      // By the jobs that should be running, until the next sample.
  std::vector<Bytes> needed_before_;  // The same, of those in front of each in line.
  Bytes must_have_;                   // The same, of those that run regardless.
  double busy_ = 0;                   // The cores that they want.
  std::map<const Job*, int> parts_at_work_;  // Among them, by host.
  Relief relief_;
};

}  // namespace

void AddStanding(const Situation& now, Claim& claim) {
  const std::vector<Job*> line = Line(now);
  claim.oldest_start = PlaceOfFirst(now, line);
  claim.victim_cost = CostOfRoom(now, line, LeaderOf(now, line));
}

Relief Relieve(const Situation& now) { return Reliever(now).Decide(); }

}  // namespace headroom
