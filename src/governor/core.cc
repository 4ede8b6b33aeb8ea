#include "governor/core.h"

#include <algorithm>
#include <cmath>

#include "governor/lessons.h"
#include "governor/pace.h"

namespace headroom {

using State = Job::State;

Core::Core(const GovernorSettings& settings, double cores)
    : now_{settings.tuning, cores, settings.max_jobs, settings.pools},
      budget_origin_(settings.budget_origin),
      notices_(now_, settings.explain) {
  now_.moves_work = settings.moves_work;
}

// From offer to start.

void Core::Add(JobId id, JobSpec spec) {
  Kind& kind = kinds_[spec.traits.kind];
  // A record that names no threads was made with as many as the tool takes by itself.
  if (spec.known && spec.known->threads == 0 && !spec.traits.nvcc) {
    const int threads = spec.traits.Threads(static_cast<int>(std::ceil(now_.cores)));
    if (threads > 1) spec.known->threads = threads;
  }
  Job& job = jobs_[id] = {.id = id, .spec = std::move(spec), .kind = &kind};
  if (job.learned() != nullptr) {
    kind.NoteFinished(now_.tuning, job, *job.learned());
  } else if (job.spec.known) {
    job.plan.at_least = *job.spec.known;
  }
}

bool Core::IsTooLarge(const Job& job) const {
  if (!job.CanMove(now_) || !job.spec.known) return false;
  // A job that has finished at its size has shown that it can do with less than the reserve.
  const Bytes reserve = job.learned() != nullptr ? Bytes() : now_.room.reserve;
  return WithThreads(now_.tuning, *job.spec.known, 1).peak >
         std::max(now_.room.ceiling - reserve, Bytes());
}

void Core::Offer(JobId id) {
  Job& job = jobs_.at(id);
  job.plan.too_large |= IsTooLarge(job);
  job.plan.alone |= job.plan.too_large;
  if (std::exchange(job.state, State::kWaiting) != State::kWaiting) admission_.Offer(job);
}

const Job* Core::Choose(JobId first) {
  const Job* const job = admission_.Choose(jobs_.at(first));
  if (admission_.hold() != Hold::kNone) notices_.Held(admission_.hold(), *admission_.chosen());
  return job;
}

void Core::Prepare(JobId id, Launch& launch) const {
  const Job& chosen = job(id);
  // Killing a server's client would free nothing, and leave its compiler to run beside the rerun.
  // The kernel must not prefer a build to the fuse, which is what keeps its compilers alive.
  const CommandTraits& traits = chosen.spec.traits;
  launch.first_to_die = traits.venue != Venue::kLocalServer && !launch.console &&
                        !(traits.role == Role::kNestedBuild && room_.supply().may_hide_limit);
  launch.threads = chosen.threads < ThreadsAsked(now_, chosen) ? chosen.threads : 0;
  // What a script asks of each nvcc is unknown, and only one thread is sure not to be more.
  launch.hidden_nvcc = chosen.kind->runs_nvcc() && chosen.threads == 1;
}

void Core::Started(Seconds time, JobId id, const Launch& launch, uint64_t kernel_kills) {
  Job& job = jobs_.at(id);
  admission_.Started(job);
  // Some tools can only be made serial. What is expected and learned must be for what really runs.
  if (launch.threads > 0 && launch.threads < job.threads) {
    EstimateWaiting(now_, job, launch.threads);
  }
  Clues clues{.kernel_kills_at_start = kernel_kills,
              .began_crowded = StrangersAreInTheWay(now_, job),
              .had_company = now_.others.working > 0,
              .ran_compiler = job.restartable()};
  for (const Job* other : now_.running) {
    Edit(other).attempt->witness.NoteCompany();
    clues.had_company |= other->seen().working;
  }
  job.state = State::kRunning;
  job.attempt = std::make_unique<Attempt>(Attempt{
      .started = time,
      .waited = notices_.TakeWait(),
      .place = time,
      .narrowed = launch.threads > 0,
      .meter =
          Meter({.busy = job.estimate.cores, .served = job.spec.traits.venue != Venue::kOwnTree}),
      .witness = Witness(clues)});
  notices_.Started(job);
  now_.running.push_back(&job);
  // Any other job is divided when memory runs out, but that is too late where none can be had back.
  const bool has_parts = job.spec.traits.role == Role::kNestedBuild ||
                         (job.spec.known && job.spec.known->guarded) ||
                         (job.attempt->narrowed && !job.spec.traits.is_toolchain());
  if (job.spec.handling == Handling::kPause || (job.may_rerun() && has_parts && !now_.moves_work)) {
    Divide(job, now_.tuning.noticeable);
  }
}

// Each sample.

void Core::Observe(const Sample& sample, Seconds due, Seconds taken) {
  const Tuning& tuning = now_.tuning;
  // A lag longer than this is a hiccup, and says nothing of the next sample.
  const Seconds lag =
      std::clamp(taken - std::min(sample.time, due), sample.alarm_lag, tuning.slowest_sample / 2);
  now_.since_last = sample.time - std::exchange(now_.time, sample.time);
  now_.lag = std::max<Seconds>(now_.running.empty() ? 0s : lag,
                               now_.lag * std::exp(-(now_.since_last / tuning.smoothing)));
  // Other instances' jobs cannot be foreseen, so a refusal stands only while they stay as they are.
  if (sample.others.working != now_.others.working ||
      sample.others.waiting_since != now_.others.waiting_since) {
    admission_.Reconsider();
  }
  now_.others = sample.others;
  AdoptParts(sample);

  Bytes in_jobs = sample.others.used;
  Bytes largest_process;
  double runnable = sample.others.busy;
  for (const Usage& usage : sample.jobs) {
    in_jobs += usage.size;
    largest_process = std::max(largest_process, usage.largest_process);
    runnable += usage.runnable;
  }
  kills_.Count(now_.time, sample.supply.kernel_kills);
  kills_.SetLargestProcess(largest_process);
  const auto is_spilled = [](const Job* job) { return job->attempt->moves.has_spilled(); };
  if (std::ranges::any_of(now_.running, is_spilled)) room_.ExcuseFaults();
  now_.room = room_.Read(now_.time, sample.supply, in_jobs);
  now_.speed = now_.cores / std::max(runnable, now_.cores);
  const bool is_pressed = now_.room.margin < Bytes() || wanted_ + now_.others.wanted > Bytes();
  now_.pressed_for = is_pressed ? now_.pressed_for + now_.since_last : 0s;
  now_.moves_work &= now_.room.may_move;
  const bool is_moving =
      std::ranges::any_of(now_.running, [](const Job* job) { return job->move().has_value(); });
  now_.disk_load = std::lerp(is_moving ? 1.0 : 0.0, now_.disk_load,
                             std::exp(-(now_.since_last / tuning.disk_memory)));

  AddUpParts(sample);
  for (size_t i = 0; i < now_.running.size(); ++i) Follow(Edit(now_.running[i]), sample.jobs[i]);
  ConcludeParts(/*host=*/nullptr);
  for (const Job* job : now_.running) EstimateRunning(now_, Edit(job));
  for (const FoundPart& found : sample.found) {
    const auto part = jobs_.find(found.id);
    if (part != jobs_.end() && MustJoinLine(part->second)) {
      Apply({Decision::Step::kPause, &part->second});
    }
  }

  const Relief relief = Relieve(now_);
  wanted_ = relief.wanted;
  for (const Decision& decision : relief.decisions) Apply(decision);
  for (const Job* job : now_.running) {
    if (job->ending() && job->host == nullptr) HurryEnding(Edit(job));
  }
  const size_t slots = std::max(now_.max_jobs - std::ssize(now_.running), ptrdiff_t{0});
  notices_.Sampled(admission_.hold(), static_cast<int>(std::min(admission_.waiting(), slots)),
                   std::min(sample.supply.budget, now_.room.limit));
}

void Core::Follow(Job& job, const Usage& usage) {
  const Tuning& tuning = now_.tuning;
  Attempt& run = *job.attempt;
  const bool was_working = job.seen().working;
  const Bytes peak_before = job.seen().peak;
  if (!job.move() && kills_.Took(now_.time, job.clues(), usage.largest_lost, tuning)) {
    run.witness.NoteLostProcess();
  }
  run.meter.Update(now_, job, usage);
  run.witness.Observe(now_, usage, run.parts.large);
  if (was_working && !job.seen().working && job.host != nullptr) NoteIdlePart(job);
  FollowMoves(job);
  job.kind->NoteUnfinished(tuning, job);

  // Each large step of growth is stored, so that even a build that is killed teaches the next.
  const Bytes known =
      std::max(job.learned() != nullptr ? job.learned()->peak : Bytes(), Usage::kLarge);
  const auto steps = [&](Bytes peak) {
    return peak < known ? 0 : std::floor(std::log(peak / known) / std::log(tuning.outgrowth));
  };
  if (steps(job.seen().peak) > steps(peak_before) && !job.clues().hosted_ninja &&
      !job.seen().served && !IsBuild(job)) {
    notices_.Learned(job, LowerBoundOf(now_, job));
  }
}

void Core::FollowMoves(Job& job) {
  Moves& moves = job.attempt->moves;
  const MoveProgress& progress = job.seen().usage.moves;
  if (progress.has_killed && !job.ending() && !job.attempt->verdict.is_our_doing) {
    BlameDisk(now_.time, job, progress);
  }
  const bool had_spilled = moves.has_spilled();
  const Moves::News news = moves.Follow(now_.time, progress, now_.tuning);
  if (moves.has_spilled() && !had_spilled) {
    job.plan.alone = true;
    notices_.Spilling(job, room_.Limit());
  }
  if (news != Moves::News::kNone) now_.moves_work = news == Moves::News::kMoved;
  if (news == Moves::News::kRefused) job.move_trouble = progress.trouble;
}

void Core::Apply(const Decision& decision) {
  using Step = Decision::Step;
  Job& job = Edit(decision.job);
  Attempt& run = *job.attempt;
  const auto move = [&](Action action, Bytes size) {
    run.moves.Order(action, size, job.seen().usage.moves);
    orders_.push_back({job.id, action, size});
  };
  notices_.Applied(decision);
  switch (decision.step) {
    case Step::kPause:
      job.state = State::kPaused;
      Edit(&job.whole()).attempt->witness.NotePause();
      return orders_.push_back({job.id, Action::kPause});
    case Step::kResume:
      return Resume(job);
    case Step::kDivide:
      return Divide(job, decision.size);
    case Step::kPark:
      return move(Action::kPark, decision.size);
    case Step::kBringBack:
      return move(Action::kBringBack, job.parked());
    case Step::kSpill:
      return move(Action::kSpill, decision.size);
    case Step::kYield:
      run.place = now_.time;
      ++run.turns_given_up;
      return run.meter.BeginTurn();
    case Step::kEvict:
      run.verdict = {Blame::kEviction, "was ended to make room"};
      notices_.CannotPark(job);
      break;
    case Step::kEnd: {
      const bool crawls =
          run.moves.has_spilled() && job.seen().stuck_for > now_.tuning.hopeless_spill;
      run.verdict = {Blame::kMemory, !job.seen().working
                                         ? "hung after losing a process (out of memory)"
                                     : crawls ? "made almost no progress on disk, and was ended"
                                              : "was ended at the memory limit"};
    }
  }
  run.verdict.is_our_doing = true;
  // Compilers remove their temporary files when terminated. Scripts are written for Ctrl-C.
  End(now_.time, job, job.restartable() ? Action::kTerminate : Action::kInterrupt);
}

void Core::Resume(Job& job) {
  if (job.host != nullptr) {
    if (job.is_set_aside()) job.attempt->place = now_.time;  // In effect, it starts only now.
    job.attempt->meter.ExpectWork();
    stirred_at_ = now_.time;
  }
  job.state = State::kRunning;
  orders_.push_back({job.id, Action::kResume});
}

void Core::End(Seconds time, Job& job, Action how) {
  job.attempt->ended_at = time;
  job.attempt->ended_by = how;
  orders_.push_back({job.id, how});
  // A job that is stopped could not act on it.
  if (how != Action::kKill) orders_.push_back({job.id, Action::kContinue});
  for (const Job* part : now_.running) {
    if (part != &job && part->host != &job) continue;
    Edit(part).state = State::kEnding;
    if (part->is_parked()) orders_.push_back({part->id, Action::kKillParked});
  }
}

void Core::HurryEnding(Job& job) {
  const Attempt& run = *job.attempt;
  const Seconds allowed = job.restartable() ? now_.tuning.brief : now_.tuning.tidy_time;
  const bool no_time = job.seen().is_growing() && now_.time > run.ended_at &&
                       now_.room.Until(Pressure::kCritical) < Bytes();
  if (no_time || now_.time - run.ended_at > allowed || run.ended_by == Action::kKill) {
    const bool is_first = run.ended_by == Action::kInterrupt && !no_time;
    End(now_.time, job, is_first ? Action::kTerminate : Action::kKill);
  }
}

Seconds Core::NextSample(bool has_alarm) const {
  // A job that has just been divided may have to be held part by part.
  if (has_divided_) return now_.time + now_.tuning.fastest_sample;
  return now_.time + TimeToNextSample(now_, admission_, now_.time - stirred_at_, has_alarm);
}

Alarm Core::NextAlarm() const { return AlarmFor(now_, room_.supply()); }

void Core::WasSuspended(Seconds time) {
  for (const Job* job : now_.running) {
    Attempt& run = *Edit(job).attempt;
    run.witness.NotePause();
    run.ended_at += time - now_.time;
    if (job->paused()) orders_.push_back({job->id, Action::kPause});
  }
  now_.time = time;
}

void Core::Stop(bool were_told) {
  now_.is_ending = true;
  stage_ = std::max(stage_, were_told ? Stage::kAllTold : Stage::kStopping);
  admission_.StopWaiting();
  for (const Job* job : now_.running) {
    if (!were_told || job->ending()) continue;
    // A parked script gets its memory back in its turn, so that it can tidy up. A parked compiler
    // need not, since its driver tidies up for it.
    if (job->is_parked() && !job->spec.traits.is_restartable()) continue;
    if (job->is_parked()) orders_.push_back({job->id, Action::kKillParked});
    Resume(Edit(job));
  }
}

Claim Core::OwnClaim() const {
  Claim claim{.wanted = wanted_};
  for (const Job* job : now_.running) {
    const Reading& seen = job->seen();
    claim.used += job->size();
    if (!job->paused() || job->move() == Action::kBringBack) claim.yet_to_grow += job->YetToGrow();
    claim.evicting |= (job->ending() && seen.usage.alive) || job->move() == Action::kPark;
    if (!seen.working) continue;
    ++claim.working;
    claim.busy += job->paused() ? 0 : seen.busy;
    claim.running_alone |= job->plan.alone;
  }
  admission_.AddTo(claim);
  AddStanding(now_, claim);
  return claim;
}

MemorySummary Core::Summary() const {
  MemorySummary summary = notices_.summary();
  summary.limit = room_.Limit();
  // Sizes count a page once for each process that maps it, so their sum can pass what exists.
  if (summary.limit.bytes > 0) {
    summary.peak_bytes = std::min(summary.peak_bytes, summary.limit.bytes);
  }
  const Bytes budget = room_.supply().budget;
  if (budget < Bytes::Unlimited() &&
      (summary.limit.bytes == 0 || budget.count() <= summary.limit.bytes)) {
    summary.limit = {.bytes = budget.count(), .source = budget_origin_};
  }
  return summary;
}

}  // namespace headroom
