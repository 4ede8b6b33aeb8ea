#include "governor/core.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <functional>
#include <numeric>

namespace headroom {

using State = Job::State;

Core::Core(const GovernorSettings& settings, double cores)
    : now_{settings.tuning, cores, settings.max_jobs, settings.pools},
      budget_origin_(settings.budget_origin),
      report_(now_, settings.explain) {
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
    NoteFinished(now_.tuning, job, *job.learned());
  } else if (job.spec.known) {
    job.at_least = *job.spec.known;
  }
}

void Core::Offer(JobId id) {
  Job& job = jobs_.at(id);
  job.state = State::kWaiting;
  job.too_large |= IsTooLarge(job);
  job.alone |= job.too_large;
  queue_.Add(job);
}

// Whether the largest jobs that may run at once are known to be too much together.
bool Core::WouldOverfill() {
  std::vector<Bytes> peaks;
  for (auto& [id, job] : jobs_) {
    // Guessing for thousands of unknown commands would only delay the first of them.
    if (!job.spec.known && job.spec.declared == Bytes() && !job.spec.traits.nvcc) continue;
    queue_.Unrank(job);
    EstimateWaiting(now_, job);
    peaks.push_back(job.estimate.peak);
  }
  const auto last = peaks.begin() + std::min<ptrdiff_t>(std::ssize(peaks), now_.max_jobs);
  std::nth_element(peaks.begin(), last, peaks.end(), std::greater<>());
  return std::accumulate(peaks.begin(), last, Bytes()) > now_.room.capacity;
}

// Compilers beyond the cores gain nothing, and are the first to be parked if the guess was low. So
// they start only if the whole wave that -j allows would fit.
bool Core::IsPlentifulFor(const Job& job) const {
  const CommandTraits& traits = job.spec.traits;
  const bool compiles_here = traits.role == Role::kCompile && traits.venue == Venue::kOwnTree;
  const int slots = std::max(now_.max_jobs - static_cast<int>(now_.running.size()), 1);
  const int wave = std::min(slots, static_cast<int>(queue_.size()));
  return IsPlentiful(now_, job, compiles_here && job.estimate.is_guess() ? wave : 1);
}

const Job* Core::ChooseFreely(JobId preferred) {
  if (!binds_) binds_ = now_.max_jobs > 1 && WouldOverfill();
  if (*binds_ || now_.running.size() >= most_running_) return nullptr;
  Job& job = jobs_.at(preferred);
  queue_.Unrank(job);
  EstimateWaiting(now_, job);
  if (!IsPlentifulFor(job) || !FitsPool(now_, job)) return nullptr;
  StopWaiting();
  return chosen_ = &job;
}

const Job* Core::Choose(JobId preferred) {
  if (const Job* job = ChooseFreely(preferred)) return job;
  if (now_.running.size() >= most_running_) {
    StopWaiting();
    return nullptr;
  }
  Job* const first = &jobs_.at(preferred);
  if (*binds_) queue_.Confirm(now_, *first);
  // Instances take turns by their most urgent jobs, so ours must be known.
  const bool in_company = now_.others.working > 0 || now_.others.waiting_since;
  const bool plentiful = !*binds_ && IsPlentifulFor(*first);
  if (in_company && !plentiful && IsContested(now_)) binds_ = true;
  Job* const head = in_company && *binds_ ? queue_.Shortlist(now_)[0] : first;
  now_.head_start = head->alone ? 0s : head->urgency.value_or(0s);

  Admission admission{Hold::kCores, head};
  if (plentiful || !CoresAreBusy(now_)) {
    if (!*binds_) admission = Admit(now_, {&first, 1}, promise_);
    *binds_ |= admission.hold == Hold::kMemory;
    if (admission.hold != Hold::kNone) {
      admission = Admit(now_, queue_.Shortlist(now_), promise_);
      if (!queue_.Confirm(now_, *admission.job)) {
        admission = Admit(now_, queue_.Shortlist(now_), promise_);
      }
    }
  }
  hold_ = admission.hold;
  chosen_ = admission.job;
  if (hold_ == Hold::kNone || hold_ == Hold::kPool) {
    now_.waiting_since.reset();
  } else if (!now_.waiting_since) {
    now_.waiting_since = now_.now;
  }
  if (hold_ == Hold::kNone) return chosen_;
  Seconds shortest = chosen_->estimate.duration;
  for (const Job* job : now_.running) shortest = std::min(shortest, job->estimate.duration);
  hold_until_ = now_.now + (now_.running.empty() ? 0s : shortest * now_.tuning.reconsider);
  report_.Held(hold_, *chosen_);
  return nullptr;
}

void Core::StopWaiting() {
  hold_ = Hold::kNone;
  chosen_ = nullptr;
  now_.waiting_since.reset();
}

void Core::Prepare(JobId id, Launch& launch) const {
  const Job& chosen = job(id);
  // Killing a server's client would free nothing, and leave its compiler to run beside the rerun.
  // A build must not come before the fuse, which is what keeps its compilers from being killed.
  const CommandTraits& traits = chosen.spec.traits;
  launch.first_to_die = traits.venue != Venue::kLocalServer && !chosen.spec.runs_once &&
                        !(traits.role == Role::kNestedBuild && room_.supply().may_hide_limit);
  launch.threads = chosen.threads < ThreadsAsked(now_, chosen) ? chosen.threads : 0;
  // What a script asks of each nvcc is unknown, and only one thread is sure not to be more.
  launch.hidden_nvcc = chosen.kind->runs_nvcc && chosen.threads == 1;
}

void Core::Started(Seconds now, JobId id, const Launch& launch, uint64_t kernel_kills) {
  Job& job = jobs_.at(id);
  queue_.Remove(job);
  if (promise_.job == &job) promise_ = {};
  if (chosen_ != &job) EstimateWaiting(now_, job);
  if (chosen_ == &job) StopWaiting();
  // Some tools can only be made serial. What is expected and learned must be for what really runs.
  if (launch.threads > 0 && launch.threads < job.threads) {
    EstimateWaiting(now_, job, launch.threads);
  }
  job.state = State::kRunning;
  job.attempt = std::make_unique<Attempt>();
  Attempt& run = *job.attempt;
  run.started = run.place = run.last_seen = now;
  run.waited = report_.TakeWait();
  run.kernel_kills_at_start = kernel_kills;
  run.began_crowded = StrangersAreInTheWay(now_, job);
  run.narrowed = launch.threads > 0;
  run.busy = job.estimate.cores;
  run.served = job.spec.traits.venue != Venue::kOwnTree;
  run.had_company = now_.others.working > 0;
  for (const Job* other : now_.running) {
    other->attempt->had_company = true;
    run.had_company |= other->attempt->working;
  }
  report_.Started(job);
  now_.running.push_back(&job);
  // Any other job is divided when memory runs out, but that is too late where none can be had back.
  const bool is_build =
      job.spec.traits.role == Role::kNestedBuild || (job.spec.known && job.spec.known->guarded);
  if (!job.spec.pinned && (job.spec.runs_once || (is_build && !now_.moves_work))) {
    Divide(job, {.least = now_.tuning.smallest_part});
  }
}

// Each sample.

void Core::Observe(const Sample& sample, Seconds due, Seconds taken) {
  const Tuning& tuning = now_.tuning;
  const Seconds lag = now_.running.empty() ? 0s : taken - std::min(sample.now, due);
  now_.since_last = sample.now - std::exchange(now_.now, sample.now);
  now_.lag = std::max(std::min(lag, tuning.longest_lag),
                      now_.lag * std::exp(-(now_.since_last / tuning.growth_memory)));
  // Other instances' jobs cannot be foreseen, so a refusal stands only while they stay as they are.
  if (std::pair(sample.others.working, sample.others.waiting_since) !=
      std::pair(now_.others.working, now_.others.waiting_since)) {
    hold_until_ = now_.now;
  }
  now_.others = sample.others;
  AdoptParts(sample);
  Bytes in_jobs = sample.others.used;
  double runnable = sample.others.busy;
  for (const Usage& usage : sample.jobs) {
    in_jobs += usage.size;
    runnable += usage.runnable;
  }
  FindKernelsVictim(sample);
  const auto is_spilled = [](const Job* job) { return job->attempt->spilled; };
  if (std::any_of(now_.running.begin(), now_.running.end(), is_spilled)) room_.ExcuseFaults();
  now_.room = room_.Read(sample.now, sample.supply, in_jobs);
  const bool is_pressed = now_.room.margin < Bytes() || wanted_ + now_.others.wanted > Bytes();
  now_.pressed_for = is_pressed ? now_.pressed_for + now_.since_last : 0s;
  now_.moves_work &= now_.room.may_move;

  const double speed = now_.cores / std::max(runnable, now_.cores);
  AddUpParts(sample);
  for (size_t i = 0; i < now_.running.size(); ++i) {
    Job& job = *now_.running[i];
    const Seconds work_before = job.attempt->work;
    const bool was_working = job.attempt->working;
    job.Update(now_, sample.jobs[i], speed);
    if (was_working && !job.attempt->working && job.host != nullptr) NoteIdlePart(job);
    now_.work_done += job.attempt->work - work_before;
    FollowMoves(job);
    NoteUnfinished(tuning, job);
    NoteGrowth(job);
  }
  ConcludeParts(/*host=*/nullptr);
  for (Job* job : now_.running) EstimateRunning(now_, *job);
  for (const FoundPart& found : sample.found) {
    if (Job& part = jobs_.at(found.id); MustJoinLine(part)) Apply({Measure::Step::kPause, &part});
  }

  const Relief relief = Relieve(now_);
  wanted_ = relief.wanted;
  for (const Measure& measure : relief.measures) Apply(measure);
  for (Job* job : now_.running) {
    if (job->ending() && job->host == nullptr) HurryEnding(*job);
  }
  const size_t slots = std::max(now_.max_jobs - std::ssize(now_.running), ptrdiff_t{0});
  report_.Sampled(hold_, static_cast<int>(std::min(queue_.size(), slots)),
                  std::min(sample.supply.budget, now_.room.limit));
}

Bytes Core::LargestProcess() const {
  Bytes largest = now_.tuning.smallest_kernel_victim;
  for (const Job* job : now_.running) {
    for (const ProcessUsage& process : job->attempt->usage.processes) {
      largest = std::max(largest, process.size);
    }
  }
  return largest;
}

// The kernel takes the largest process. If that was one worker of a pool, its job may wait for it
// for ever, and nothing but the fall in its size will tell.
void Core::FindKernelsVictim(const Sample& sample) {
  if (sample.supply.kernel_kills > room_.supply().kernel_kills) {
    kernel_killed_at_ = sample.now;
    largest_process_ = LargestProcess();
  }
  if (kernel_killed_at_ < sample.now - now_.tuning.exit_echo) return;
  for (size_t i = 0; i < now_.running.size(); ++i) {
    const std::vector<ProcessUsage>& left = sample.jobs[i].processes;
    Attempt& run = *now_.running[i]->attempt;
    if (sample.supply.kernel_kills <= run.kernel_kills_at_start || run.move) continue;
    for (const ProcessUsage& process : run.usage.processes) {
      const auto lives = [&](const ProcessUsage& other) {
        return other.pid == process.pid && other.size > process.size / 4;
      };
      run.lost_process |=
          process.size > largest_process_ / 2 && std::none_of(left.begin(), left.end(), lives);
    }
  }
}

void Core::Apply(const Measure& measure) {
  using Step = Measure::Step;
  Job& job = *measure.job;
  Attempt& run = *job.attempt;
  binds_ = true;
  report_.Applied(measure);
  switch (measure.step) {
    case Step::kPause:
      job.state = State::kPaused;
      job.whole().attempt->was_paused = true;
      return commands_.push_back({job.id, Command::Kind::kPause});
    case Step::kDivide:
      return Divide(job, measure.division);
    case Step::kResume:
      return Resume(job);
    case Step::kPark:
      return Order(job, Move::kPark, measure.amount);
    case Step::kBringBack:
      run.has_come_back = true;
      return Order(job, Move::kBringBack, run.usage.moves.parked);
    case Step::kSpill:
      return Order(job, Move::kSpill, measure.amount);
    case Step::kYield:
      run.place = now_.now;
      run.still_for = 0s;
      ++run.yields;
      return;
    case Step::kEvict:
      run.verdict = {Blame::kEviction, "was ended to make room"};
      report_.CannotPark(job);
      break;
    case Step::kEnd:
      run.verdict = {Blame::kMemory, !run.working ? "hung after losing a process (out of memory)"
                                     : run.spilled && run.stuck_for > now_.tuning.hopeless_spill
                                         ? "made almost no progress on disk, and was ended"
                                         : "was ended at the memory limit"};
  }
  run.ended_by_us = true;
  // Compilers remove their temporary files on SIGTERM. Ctrl-C is what scripts are written for.
  End(now_.now, job, job.restartable() ? SIGTERM : SIGINT);
}

void Core::Resume(Job& job) {
  Attempt& run = *job.attempt;
  if (job.host != nullptr) {
    if (job.IsSetAside(now_.tuning)) run.place = now_.now;  // In effect, it starts only now.
    run.idle_for = 0s;
    stirred_at_ = now_.now;
  }
  job.state = State::kRunning;
  run.paused_for = 0s;
  commands_.push_back({job.id, Command::Kind::kResume});
}

void Core::End(Seconds now, Job& job, int signal) {
  job.attempt->ending_since = now;
  job.attempt->last_signal = signal;
  for (Job* part : now_.running) {
    if (part != &job && part->host != &job) continue;
    part->state = State::kEnding;
    if (part->attempt->is_parked()) moves_.push_back({part->id, Move::kKillParked});
  }
  commands_.push_back({job.id, Command::Kind::kSignal, signal});
  // Or it could not act on it.
  if (signal != SIGKILL) commands_.push_back({job.id, Command::Kind::kSignal, SIGCONT});
}

void Core::HurryEnding(Job& job) {
  const Attempt& run = *job.attempt;
  const Seconds allowed =
      job.restartable() ? now_.tuning.compiler_tidy_time : now_.tuning.script_tidy_time;
  const bool overdue = now_.now - run.ending_since > allowed;
  const bool no_time =
      run.growing && now_.room.headroom < now_.room.reserve / 4 && now_.now > run.ending_since;
  if (no_time || overdue || run.last_signal == SIGKILL) {
    End(now_.now, job, run.last_signal == SIGINT && !no_time ? SIGTERM : SIGKILL);
  }
}

Seconds Core::NextSample(bool has_alarm) const {
  const Tuning& tuning = now_.tuning;
  const auto paused = std::ranges::count_if(now_.running, &Job::paused);
  const auto count = static_cast<double>(std::ssize(now_.running) - paused);
  // All instances together sample no more often than one would, and seldom once all jobs are old.
  Seconds youngest = now_.now - stirred_at_;
  for (const Job* job : now_.running) {
    if (!job->paused()) youngest = std::min(youngest, job->attempt->work);
  }
  Seconds interval =
      std::clamp<Seconds>(youngest * tuning.sample_share,
                          std::min(tuning.slowest_sample + tuning.slowest_sample_per_job *
                                                               (count + 2 * now_.others.working),
                                   tuning.longest_between_samples),
                          tuning.longest_between_samples);
  // A few jobs may break into a sprint at any moment, and the rest may speed up.
  const double jobs = std::min(static_cast<double>(now_.running.size()), now_.cores);
  Bytes fastest = tuning.sprint_per_core * std::clamp(jobs, 1.0, tuning.sprinting_cores);
  for (const Job* job : now_.running) {
    if (!job->paused()) fastest += job->attempt->growth;
    if (job->ending()) interval = std::min(interval, tuning.waiting_sample);
    if (job->attempt->move) interval = std::min(interval, tuning.waiting_sample / 2);
  }
  // The alarm stops jobs only at the real limit. Under a budget, or where nothing can be parked,
  // they are paused long before that.
  const bool is_budgeted = now_.room.margin < now_.room.headroom - now_.room.reserve;
  if ((!has_alarm || !now_.moves_work || is_budgeted) && !now_.running.empty()) {
    interval = std::min<Seconds>(interval, 0.5s * (now_.room.margin / fastest));
  }
  // A build tool soon replaces a part that has ended, and the new one is best held while tiny.
  if (has_divided_) interval = 0s;
  if (paused > 0) interval = std::min(interval, 3 * (now_.now - stirred_at_));
  // While jobs wait, what a young job turns out to be decides whether they can start.
  if (is_holding() && !now_.running.empty()) {
    interval = std::min(interval, now_.running.back()->attempt->work / 2);
  } else if (is_holding()) {
    interval =
        OthersGoFirst(now_) || WaitsForCore() ? tuning.out_of_turn_sample : tuning.slowest_sample;
  }
  return now_.now +
         std::max(interval, tuning.fastest_sample + tuning.fastest_sample_per_job * count);
}

Alarm Core::NextAlarm() const {
  const Tuning& tuning = now_.tuning;
  const Room& room = now_.room;
  if (now_.running.empty()) return {};
  const Bytes step = std::max(room.reserve / 8, 1_MiB);
  Alarm alarm{
      .sample_at_growth = std::max(room.margin / 4, step),
      .stop_at_growth = room.headroom - room.reserve / 4,
      .sprint = tuning.sprint_per_core * std::clamp(now_.cores, 2.0, tuning.sprinting_cores)};
  // A verdict must know that memory was low, since earlyoom may strike soon after.
  const Bytes until_low = std::max(room.headroom - room.limit * tuning.low_share, 1_MiB);
  if (!room.is_low) alarm.sample_at_growth = std::min(alarm.sample_at_growth, until_low);
  bool has_build = false;
  bool has_work = false;
  for (const Job* job : now_.running) {
    alarm.sample_at_ends |= job->paused();
    has_work |= job->attempt->working || job->paused();
    if (!job->paused() && !job->spec.pinned) alarm.stoppable.push_back(job->id);
    has_build |= job->attempt->division || job->spec.traits.role == Role::kNestedBuild;
  }
  if (!has_work && now_.others.working > 0) alarm.sample_at_growth = Bytes::Unlimited();
  // A build's processes cannot be run again, as any other job can.
  if (has_build) alarm.sprint = alarm.sprint * tuning.huge_page_speed;
  const Bytes fuse = tuning.fuse_per_core * std::clamp(now_.cores, 2.0, 16.0);
  const Supply& supply = room_.supply();
  if (has_build && supply.may_hide_limit && !room.group_kill &&
      (supply.fuse > Bytes() || room.headroom > fuse * 2)) {
    alarm.fuse = fuse;
  }
  return alarm;
}

void Core::WasSuspended(Seconds now) {
  for (Job* job : now_.running) {
    job->attempt->was_paused = true;
    job->attempt->ending_since += now - now_.now;
    if (job->paused()) commands_.push_back({job->id, Command::Kind::kPause});
  }
  now_.now = now;
}

void Core::Stop(bool signalled) {
  stopping_ = now_.is_ending = true;
  signalled_ |= signalled;
  StopWaiting();
  for (Job* job : now_.running) {
    if (!signalled || job->ending()) continue;
    // A parked script gets its memory back in its turn, to tidy up with. A compiler's driver does
    // that.
    if (job->attempt->is_parked() && !job->spec.traits.is_restartable()) continue;
    if (job->attempt->is_parked()) moves_.push_back({job->id, Move::kKillParked});
    Resume(*job);
  }
}

Claim Core::OwnClaim() const {
  Claim claim;
  if (now_.waiting_since) {
    claim.waiting_since = *now_.waiting_since - now_.head_start;
    claim.waiting_size = chosen_->estimate.peak;
    claim.wants_alone = chosen_->alone;
  } else if (chosen_ != nullptr && !is_holding()) {
    // Its room is claimed before another instance can look.
    claim.working = 1;
    claim.busy = chosen_->estimate.cores;
    claim.yet_to_grow = chosen_->estimate.peak;
    claim.running_alone = chosen_->alone;
  }
  for (const Job* job : now_.running) {
    const Attempt& run = *job->attempt;
    claim.used += run.size;
    claim.yet_to_grow += job->paused() && run.move != Move::kBringBack ? Bytes() : job->YetToGrow();
    claim.evicting |= (job->ending() && run.usage.alive) || run.move == Move::kPark;
    if (!run.working) continue;
    ++claim.working;
    claim.busy += job->paused() ? 0 : run.busy;
    claim.running_alone |= job->alone;
  }
  AddStanding(now_, claim);
  claim.wanted = wanted_;
  return claim;
}

MemorySummary Core::Summary() const {
  MemorySummary summary = report_.summary();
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
