// Jobs stand in line for memory, oldest first. Nothing is done to any of them until they would use
// up the margin before the next sample could stop them. Then those at the back are paused, and as
// much of their memory is parked as those in front need to go on. A parked job comes back when it
// is expected to fit. The first in line, the *leader*, always gets room: if all the rest is not
// enough, it is spilled. Only a job that cannot be parked is evicted. One with several large
// processes is first divided, and its parts then stand in line like jobs.
#include "governor/relief.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "governor/estimates.h"
#include "governor/forecast.h"
#include "governor/line.h"

namespace headroom {
namespace {

using Step = Decision::Step;

Bytes Parkable(const Snapshot& now, const Job& job) {
  const bool may_ask = job.can_pause() && job.CanMove(now) && job.attempt->moves.MayAskAt(now.time);
  return may_ask && job.size() >= now.tuning.trifle ? job.size() : Bytes();
}

bool MustBeEvicted(const Snapshot& now, const Job& job) {
  const bool stays = !job.CanMove(now) || !job.can_pause() ||
                     (job.attempt->moves.KeepFailing(now.tuning) && job.size() > Usage::kLarge);
  return stays && job.handling() == Handling::kEvict && job.size() >= now.tuning.trifle;
}

// Of the jobs behind the leader that cannot be parked, the last compiler in line. A script may not
// bear a restart, so one is taken only if there is no compiler, and only if that would help.
const Job* VictimOf(const Snapshot& now, const std::vector<const Job*>& line, const Job* leader) {
  Bytes evictable;
  for (const Job* job : line) {
    if (job->handling() == Handling::kEvict) evictable += job->size();
  }
  const Job* script = nullptr;
  for (auto job = line.rbegin(); job != line.rend() && *job != leader; ++job) {
    // One that cannot be paused leads out of turn, and that must not cost the oldest its work.
    const bool is_older = leader != nullptr && !leader->plan.alone && (*job)->seen().working &&
                          (*job)->attempt->place < leader->attempt->place;
    if (is_older || !MustBeEvicted(now, **job)) continue;
    if ((*job)->restartable()) return *job;
    if (script == nullptr) script = *job;
  }
  return evictable + now.room.margin / 2 > Bytes() ? script : nullptr;
}

// What it would cost us to make room, if we can. Only the order of these figures matters: parking
// comes before evicting, a compiler before a script, and a young job before an old one.
std::optional<double> CostOfRoom(const Snapshot& now, const std::vector<const Job*>& line,
                                 const Job* leader) {
  const auto youth = [&now](const Job* job) { return 1s / (1s + now.time - job->attempt->place); };
  for (auto job = line.rbegin(); job != line.rend() && *job != leader; ++job) {
    if (Parkable(now, **job) > Bytes()) return -youth(*job);
  }
  const Job* const victim = VictimOf(now, line, leader);
  if (victim == nullptr) return std::nullopt;
  return (victim->restartable() ? 1 : 2) - youth(victim);
}

class Reliever {
 public:
  explicit Reliever(const Snapshot& now)
      : now_(now),
        tuning_(now.tuning),
        room_(now.room),
        line_(Line(now)),
        leader_(LeaderOf(now, line_)),
        // The watcher shares the cores with the jobs, so the more of them run, the longer it takes.
        lateness_(now.lag * tuning_.lags_to_pause),
        at_the_wall_(IsAtTheWall()),
        all_fit_(!at_the_wall_ && AllAreExpectedToFit()) {}

  Relief Decide() {
    PauseAndResume();
    // The next sample shows the new parts, and room is then made among them.
    const bool room_is_coming = Divide() || MakeRoom();
    if (leader_ != nullptr) Lead(room_is_coming);
    if (!room_is_coming) BringOneBack();
    SpillOrEnd(room_is_coming);
    return std::move(relief_);
  }

 private:
  void Add(Step step, const Job* job, Bytes size = {}) {
    relief_.decisions.push_back({step, job, size});
  }

  // Overrides what was decided about the job so far.
  void Pause(const Job* job) {
    std::erase_if(relief_.decisions, [job](const Decision& other) { return other.job == job; });
    if (!job->paused()) Add(Step::kPause, job);
  }

  // What a job may take before it can be stopped. One that sprints towards a known peak is expected
  // to stop there, but where one kill would be the last, that is too close a call.
  Bytes Surge(const Job& job) const {
    const Bytes growth = job.seen().growth;
    const Bytes surge = growth * std::max(tuning_.reaction_time, lateness_).count();
    if (job.estimate.is_guess() || !job.can_pause() || room_.group_kill) return surge;
    const Seconds unseen = std::max(2 * tuning_.fastest_sample, lateness_);
    return std::min(surge, job.YetToGrow() + growth * unseen.count());
  }

  bool IsAtTheWall() const {
    Bytes surges;
    double busy = 0;
    for (const Job* job : line_) {
      if (job->paused()) continue;
      surges += Surge(*job);
      busy += job->seen().busy;
    }
    return surges * (now_.cores / std::max(busy, now_.cores)) > room_.margin;
  }

  bool AllAreExpectedToFit() const {
    Bytes wanted = now_.others.yet_to_grow + now_.others.wanted;
    for (const Job* job : line_) wanted += job->YetToGrow() + job->parked();
    return wanted <= room_.free;
  }

  // Once the shortage is over, none is kept off the cores: the last jobs then end together.
  bool HasCore(const Job& job) const {
    return all_fit_ || busy_ + 0.5 <= std::max(now_.cores, 1.0) || job.seen().OnlyWaits(tuning_) ||
           StartsParts(job);
  }

  // A tool that could not be told to use fewer threads, or did not listen, has surplus parts.
  bool IsSurplus(const Job& job) {
    return job.host != nullptr && job.host->attempt->narrowed && !StartsParts(job) &&
           parts_at_work_[job.host] >= job.host->threads;
  }

  // `make -j` would start so many parts that what cannot be parked of them fills the memory.
  bool MustHoldBuildTools() const {
    Bytes held;
    for (const Job* job : line_) {
      if (job->host == nullptr) continue;
      const bool may_need_tool =
          !job->paused() && !StartsParts(*job) && job->seen().idle_for > 2 * tuning_.brief;
      if (may_need_tool) return false;
      if (job->paused()) held += 1_MiB + std::min(job->size(), tuning_.trifle);
    }
    return held > room_.capacity * tuning_.waiting_share && !now_.is_ending;
  }

  void PauseAndResume() {
    const bool holds_tools = MustHoldBuildTools();
    Bytes promised;
    for (const Job* job : line_) {
      const Reading& seen = job->seen();
      needed_before_.push_back(needed_);
      const bool must_run = job == leader_ || !job->can_pause();
      const bool is_returning = job->move() == Action::kBringBack;
      if (!must_run && job->is_set_aside() && !is_returning) continue;
      const bool must_wait = IsSurplus(*job) || (holds_tools && StartsParts(*job));
      const bool is_in_doubt = at_the_wall_ || job->paused();
      // Jobs beyond the cores gain nothing by running, and would only fill the memory sooner.
      const bool wants_room = must_run || (!must_wait && (HasCore(*job) || !is_in_doubt));
      if (wants_room) {
        needed_ += (is_in_doubt ? Surge(*job) : Bytes()) + job->parked();
        busy_ += seen.busy;
        if (seen.working && !StartsParts(*job)) ++parts_at_work_[job->host];
      }
      const bool may_run = wants_room && needed_ + promised <= room_.margin;
      // Where memory cannot be had back, those behind wait for all that a job is expected to take,
      // and for the worst case of a script, which may not bear being evicted.
      if (!now_.moves_work) {
        promised += job->restartable() ? job->YetToGrow() : YetToGrowAtWorst(tuning_, *job);
      }
      if (must_run) {
        must_have_ = needed_;
      } else if (is_returning) {
        // Another instance may have counted on the same room. A new order halts the return.
        if (room_.margin < Bytes()) Add(Step::kPark, job, tuning_.trifle);
      } else if (may_run && job->paused()) {
        Add(Step::kResume, job);
      } else if (!may_run && !job->paused() && (seen.is_growing() || must_wait)) {
        Add(Step::kPause, job);
      }
    }
  }

  // Returns whether any job is to be divided, or divided more finely.
  bool Divide() {
    const size_t before = relief_.decisions.size();
    for (const Job* job : line_) {
      if (!job->can_pause() || job->move() || job->is_parked()) continue;
      const Usage& usage = job->seen().usage;
      const bool is_compiler = job->spec.traits.is_toolchain();
      const bool is_tight = at_the_wall_ && now_.moves_work && job->CanMove(now_);
      const bool has_many = is_tight ? std::max(usage.workers, is_compiler ? 0 : usage.pieces) > 1
                                     : job->attempt->narrowed && usage.workers > job->threads;
      const Bytes size = is_compiler ? Usage::kLarge
                         : is_tight  ? tuning_.trifle
                                     : tuning_.noticeable;
      if (has_many && (!job->is_divided() || size < job->attempt->part_size)) {
        Add(Step::kDivide, job, size);
      }
    }
    return relief_.decisions.size() > before;
  }

  // Returns whether room is on its way.
  bool MakeRoom() {
    if (leader_ != nullptr) relief_.wanted = std::max(must_have_ - room_.margin, Bytes());
    const bool is_short = must_have_ > room_.margin || now_.others.wanted > Bytes();
    // The instance for which it is cheapest makes room, but the others do not wait long for that.
    const std::optional<double> theirs = now_.others.victim_cost;
    if (theirs && *theirs < CostOfRoom(now_, line_, leader_).value_or(HUGE_VAL) &&
        (now_.others.evicting || now_.pressed_for < tuning_.exit_echo)) {
      return is_short;
    }
    const auto is_leaving = [](const Job* job) { return job->ending() && job->seen().usage.alive; };
    if (Park() || now_.others.evicting || std::ranges::any_of(now_.running, is_leaving)) {
      return true;
    }
    const Job* const victim = is_short ? VictimOf(now_, line_, leader_) : nullptr;
    if (victim == nullptr) return false;
    // Even a compiler that leads makes way for a script, unless it would then have to run alone.
    const bool makes_way = !victim->restartable() && victim->seen().working && leader_ != nullptr &&
                           leader_->restartable() && MustBeEvicted(now_, *leader_) &&
                           leader_->plan.evictions + 1 < tuning_.tries;
    Add(Step::kEvict, makes_way ? std::exchange(leader_, nullptr) : victim);
    return true;
  }

  bool Park() {
    Bytes coming;
    Bytes growth;
    bool will_try_again = false;
    for (const Job* job : line_) {
      coming += job->attempt->moves.YetToPark(job->seen().usage.moves);
      growth += job->is_parked() ? Bytes() : job->seen().growth;
    }
    // Each order stops a process and walks its pages, so it takes enough for a while.
    const Bytes extra = std::min(room_.At(Pressure::kPressed) + growth * tuning_.park_ahead.count(),
                                 room_.At(Pressure::kShort));
    for (size_t i = line_.size(); i-- > 0 && line_[i] != leader_;) {
      const Job* const job = line_[i];
      const Moves& moves = job->attempt->moves;
      const Bytes lacking = std::max(needed_before_[i] - room_.margin, now_.others.wanted) - coming;
      if (lacking <= Bytes()) break;
      const Bytes size = std::min(Parkable(now_, *job), lacking + extra);
      will_try_again |=
          !moves.MayAskAt(now_.time) && job->CanMove(now_) && !moves.KeepFailing(tuning_);
      if (size == Bytes() || job->move() == Action::kPark) continue;
      Pause(job);
      Add(Step::kPark, job, size);
      coming += size;
    }
    return coming > Bytes() || will_try_again;
  }

  void Lead(bool room_is_coming) {
    const Job& job = *leader_;
    const Bytes left = room_.Until(Pressure::kCritical);
    if (job.is_parked()) {
      const bool fits = room_is_coming ? must_have_ <= room_.margin
                                       : job.parked() < room_.headroom ||
                                             room_.strangers_still_for > tuning_.stranger_patience;
      if (fits && !job.move()) Add(Step::kBringBack, leader_);
      if (job.move() == Action::kBringBack && room_is_coming && left < Bytes()) {
        Add(Step::kPark, leader_, tuning_.trifle);
      }
      return;
    }
    // Until that room is there, nobody may take the last of the memory.
    const bool must_wait = (room_is_coming || job.move()) && job.can_pause() && left < Surge(job);
    if (must_wait != job.paused()) Add(must_wait ? Step::kPause : Step::kResume, leader_);
    if (MayPollForAnother(job)) Add(Step::kYield, leader_);
  }

  // A job that blocks is no longer at work, and loses its place by that. One that polls does not.
  bool MayPollForAnother(const Job& job) const {
    const Seconds patience = tuning_.idle_after + 4s * (job.size() / tuning_.usual_swap);
    const Seconds turn = patience * std::exp2(job.attempt->turns_given_up) + job.estimate.duration;
    if (job.spec.traits.is_restartable() || job.seen().still_for < turn) return false;
    const auto has_waited = [patience](const Job* other) {
      return other->paused() && other->seen().paused_for > patience;
    };
    return std::ranges::any_of(line_, has_waited) ||
           (now_.is_contested() && now_.others.working > std::lround(now_.others.busy));
  }

  void BringOneBack() {
    if (now_.others.wanted > Bytes() || room_.thrashing) return;
    std::optional<Forecast> forecast;
    bool has_kept_room = false;
    for (const Job* job : line_) {
      // A spilled job needs the rest of the memory to cache its file.
      if (job->attempt->moves.has_spilled() && job->seen().working && !StartsParts(*job) &&
          !job->paused()) {
        return;
      }
      if (!job->is_set_aside()) continue;
      if (job->move() || job == leader_) return;
      if (!HasCore(*job) || IsSurplus(*job)) continue;
      if (!forecast) forecast.emplace(now_, room_.free - now_.others.yet_to_grow, 1s);
      if (needed_ + job->parked() + Surge(*job) <= room_.free && forecast->Fits(*job)) {
        return Add(job->is_parked() ? Step::kBringBack : Step::kResume, job);
      }
      // Smaller ones may fill the gap, but not put this one off for ever.
      if (!std::exchange(has_kept_room, true)) forecast->Reserve(*job, Seconds::max());
    }
  }

  // As Surge, but cut as fine as can be: a job that is spilled is slower for the rest of its life.
  Bytes LastStep(const Job& job) const {
    if (job.plan.too_large || room_.group_kill) return Surge(job);
    const Bytes step = job.seen().growth * std::max(tuning_.reaction_time / 2, lateness_).count();
    return job.estimate.is_guess() ? step : std::min(step, job.YetToGrow());
  }

  // How much of a job that nothing else can make room for is to go to its file now.
  Bytes ToSpill(const Job& job, bool room_is_coming) const {
    const Moves& moves = job.attempt->moves;
    if (!job.CanMove(now_) || job.move() || job.is_parked() || !moves.MayAskAt(now_.time)) {
      return {};
    }
    const Bytes worthwhile = room_.At(Pressure::kPressed);
    const Bytes excess = job.size() - (room_.ceiling - room_.reserve) * tuning_.kept_share;
    if (moves.has_spilled() && excess > worthwhile) return excess;
    if (room_is_coming || job.size() <= worthwhile) return {};
    // A job that only just fits is left alone, unless it has been seen not to.
    Bytes left = room_.Until(Pressure::kPressed);
    if (!room_.group_kill) left = std::max(left, room_.headroom - tuning_.last_of_memory);
    if (job.plan.too_large) left = room_.below_ceiling - room_.reserve;
    if (leader_ != nullptr) left -= leader_->parked();
    const bool is_stuck = !moves.has_spilled() && job.seen().stuck_for > tuning_.brief;
    return left < LastStep(job) || is_stuck ? std::max(excess, room_.reserve) : Bytes();
  }

  // Whether a job that cannot be helped in any other way should be ended.
  bool IsHopeless(const Job& job) const {
    const Reading& seen = job.seen();
    if (job.handling() < Handling::kRerun || job.move()) return false;
    if (job.clues().lost_process && seen.idle_for >= tuning_.idle_after) return true;
    if (job.size() < room_.At(Pressure::kPressed) || job.paused()) return false;
    if (room_.group_kill && seen.is_growing() && room_.Until(Pressure::kLast) < Surge(job)) {
      return true;
    }
    if (job.attempt->moves.has_spilled()) {
      // With fewer threads it would need no disk, which soon makes up for starting again.
      return (job.threads > 1 && seen.peak > room_.ceiling * 2) ||
             seen.stuck_for > tuning_.hopeless_spill;
    }
    // If it can be narrowed, there is no need to sit a stall out.
    const bool can_narrow =
        job.threads > 1 || (!job.attempt->narrowed && job.clues().most_at_once > 1);
    return seen.stuck_for > (can_narrow ? tuning_.brief : tuning_.hopeless_stall);
  }

  void SpillOrEnd(bool room_is_coming) {
    const Job* hopeless = nullptr;
    for (const Job* job : line_) {
      const bool stays = (job == leader_ || !job->can_pause()) && !job->seen().served;
      if (const Bytes size = stays ? ToSpill(*job, room_is_coming) : Bytes(); size > Bytes()) {
        // The first time, the folder has yet to be tried, and a sprint would not wait for that.
        if (!job->attempt->moves.has_spilled() && job->can_pause()) Pause(job);
        return Add(Step::kSpill, job, size);
      }
      if (IsHopeless(*job) && (hopeless == nullptr || job->size() > hopeless->size())) {
        hopeless = job;
      }
    }
    if (hopeless != nullptr && !room_is_coming) Add(Step::kEnd, hopeless);
  }

  const Snapshot& now_;
  const Tuning& tuning_;
  const Room& room_;
  const std::vector<const Job*> line_;
  const Job* leader_;
  const Seconds lateness_;
  const bool at_the_wall_;  // The margin may be gone before the next sample can stop the jobs.
  const bool all_fit_;

  Bytes needed_;                      // By the jobs that should be running, until the next sample.
  std::vector<Bytes> needed_before_;  // The same, of those in front of each in line.
  Bytes must_have_;                   // The same, of those that run regardless.
  double busy_ = 0;                   // The cores that they want.
  std::map<const Job*, int> parts_at_work_;  // Among them, by host.
  Relief relief_;
};

}  // namespace

Relief Relieve(const Snapshot& now) { return Reliever(now).Decide(); }

void AddStanding(const Snapshot& now, Claim& claim) {
  const std::vector<const Job*> line = Line(now);
  claim.oldest_start = PlaceOfFirst(now, line);
  claim.victim_cost = CostOfRoom(now, line, LeaderOf(now, line));
}

}  // namespace headroom
