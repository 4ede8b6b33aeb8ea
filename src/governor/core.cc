#include "governor/core.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <functional>
#include <numeric>

namespace headroom {

using State = Job::State;

Core::Core(const GovernorSettings& settings, double cores)
    : now_{settings.tuning, cores, settings.max_jobs, settings.pools, settings.guarding},
      budget_origin_(settings.budget_origin),
      report_(now_, settings.explain) {}

// From offer to start.

void Core::Add(JobId id, JobSpec spec) {
  Kind& kind = kinds_[spec.traits.kind];
  // A record that names no threads was made with as many as the tool takes by itself.
  if (spec.known && spec.known->threads == 0 && !spec.traits.nvcc) {
    const int threads = spec.traits.Threads(static_cast<int>(std::ceil(now_.cores)));
    if (threads > 1) spec.known->threads = threads;
  }
  Job& job = jobs_[id] = {.id = id, .spec = std::move(spec), .kind = &kind};
  job.guarded = job.spec.known && job.spec.known->guarded && job.may_rerun() &&
                now_.guarding != Guarding::kNever;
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

void Core::Withdraw(JobId id) {
  Job& job = jobs_.at(id);
  if (job.state != State::kWaiting) return;
  job.state = State::kPlanned;
  queue_.Remove(job);
  if (chosen_ == &job) StopWaiting();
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
  // Other instances are looked at with every sample, since we cannot foresee their jobs.
  Seconds shortest = now_.others == Claim() ? chosen_->estimate.duration : 0s;
  for (const Job* job : now_.running) shortest = std::min(shortest, job->estimate.duration);
  hold_until_ = now_.now + shortest * now_.tuning.reconsider;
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
  launch.first_to_die = chosen.spec.traits.venue != Venue::kLocalServer && !chosen.kind->served &&
                        !chosen.spec.runs_once;
  launch.threads = chosen.threads < ThreadsAsked(now_, chosen) ? chosen.threads : 0;
  // What a script asks of each nvcc is unknown, and only one thread is sure not to be more.
  launch.hidden_nvcc = chosen.kind->runs_nvcc && chosen.threads == 1;
  // A console job cannot be run again, so it could never be guarded later.
  const JobSpec& spec = chosen.spec;
  const bool is_build = spec.console || (spec.traits.role == Role::kNestedBuild && !spec.pinned);
  launch.guarded = chosen.guarded ||
                   (now_.guarding == Guarding::kAllBuilds && is_build && chosen.thread_cap == 0);
  if (launch.guarded) launch.threads = 0;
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
  run.served = job.spec.traits.venue != Venue::kOwnTree || job.kind->served;
  run.had_company = now_.others.working > 0;
  for (const Job* other : now_.running) {
    other->attempt->had_company = true;
    run.had_company |= other->attempt->working;
  }
  report_.Started(job);
  now_.running.push_back(&job);
}

bool Core::Spare(JobId id) {
  Job& job = jobs_.at(id);
  if (job.state != State::kRunning || *binds_ || !IsPlentiful(now_, job, 0)) return false;
  return job.spec.never_evicted = true;
}

// Each sample.

void Core::Observe(const Sample& sample, Seconds taken) {
  const Tuning& tuning = now_.tuning;
  const Seconds lag = now_.running.empty() ? 0s : taken - std::min(sample.now, NextSample());
  now_.since_last = sample.now - std::exchange(now_.now, sample.now);
  now_.lag = std::max(std::min(lag, tuning.longest_lag),
                      now_.lag * std::exp(-(now_.since_last / tuning.growth_memory)));
  now_.others = sample.others;
  Bytes in_jobs = sample.others.used;
  double runnable = sample.others.busy;
  for (const Usage& usage : sample.jobs) {
    in_jobs += usage.hosts_ninja ? Bytes() : usage.size;
    runnable += usage.hosts_ninja ? 0 : usage.runnable;
  }
  FindKernelsVictim(sample);
  const auto is_spilled = [](const Job* job) { return job->attempt->spilled; };
  if (std::any_of(now_.running.begin(), now_.running.end(), is_spilled)) room_.ExcuseFaults();
  const Bytes outside =
      ShareOutServers(sample, room_.TrackStrangers(sample.now, sample.supply, in_jobs));
  now_.room = room_.Read(sample.now, sample.supply, in_jobs + outside);
  const bool is_pressed = now_.room.margin < Bytes() || wanted_ + now_.others.wanted > Bytes();
  now_.pressed_for = is_pressed ? now_.pressed_for + now_.since_last : 0s;
  now_.moves_work &= now_.room.may_move;

  const auto is_client = [](const Job* job) {
    return job->attempt->served && job->spec.traits.venue != Venue::kRemote;
  };
  const int64_t clients = std::count_if(now_.running.begin(), now_.running.end(), is_client);
  const double speed = now_.cores / std::max(runnable, now_.cores);
  for (size_t i = 0; i < now_.running.size(); ++i) {
    Job& job = *now_.running[i];
    const Seconds work_before = job.attempt->work;
    job.Update(now_, sample.jobs[i], is_client(&job) ? outside / clients : Bytes(), speed);
    now_.work_done += job.attempt->work - work_before;
    FollowMoves(job);
    NoteUnfinished(tuning, job);
    NoteGrowth(job);
  }
  for (Job* job : now_.running) EstimateRunning(now_, *job);

  const Relief relief = Relieve(now_);
  wanted_ = relief.wanted;
  for (const Measure& measure : relief.measures) Apply(measure);
  for (Job* job : now_.running) {
    if (job->ending()) HurryEnding(*job);
    if (job->state == State::kRunning && job->attempt->narrowed) KeepNarrow(*job);
  }
  const size_t slots = std::max(now_.max_jobs - std::ssize(now_.running), ptrdiff_t{0});
  report_.Sampled(hold_, static_cast<int>(std::min(queue_.size(), slots)),
                  std::min(sample.supply.budget, sample.supply.limit));
}

// A compiler server works outside our jobs' processes. A job is taken for its client if the command
// says so, or if the job stays small and only waits while memory elsewhere grows enough to matter.
// Returns what strangers have gained since there were no such jobs, which is put down to them.
Bytes Core::ShareOutServers(const Sample& sample, Bytes strangers) {
  const Tuning& tuning = now_.tuning;
  const Bytes gained =
      std::max(strangers - strangers_without_clients_.value_or(strangers), Bytes());
  // What other instances say of their jobs lags, and their growth would pass for a server's.
  const bool matters =
      gained > std::max(tuning.small, sample.supply.headroom / 8) && sample.others.working == 0;
  bool any_client = false;
  bool any_suspect = false;
  for (size_t i = 0; i < now_.running.size(); ++i) {
    const Job& job = *now_.running[i];
    const Usage& usage = sample.jobs[i];
    Attempt& run = *job.attempt;
    Kind& kind = *job.kind;
    const Venue venue = job.spec.traits.venue;
    if (venue != Venue::kOwnTree) {
      run.served = usage.size < tuning.largest_client;
    } else if (usage.size > tuning.small || usage.hosts_ninja) {
      kind.works_itself = true;
      run.served = kind.served = false;
    } else if (!kind.works_itself && kind.largest_finished < tuning.small && !job.spec.pinned) {
      any_suspect = true;
      const bool waits = usage.alive && usage.runnable + usage.in_io == 0 && !job.paused() &&
                         usage.size < run.usage.size + tuning.slowest_growth;
      if (matters && waits) run.served = kind.served = true;
    }
    any_client |= run.served && venue != Venue::kRemote;
  }
  if (gained == Bytes() || !(any_client || any_suspect)) strangers_without_clients_ = strangers;
  return any_client ? gained : Bytes();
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
      run.was_paused = true;
      return signals_.push_back({job.id, SIGSTOP});
    case Step::kResume:
      return Resume(job);
    case Step::kPark:
      return Order(job, Move::kPark, measure.amount);
    case Step::kBringBack:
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
  job.state = State::kRunning;
  job.attempt->paused_for = 0s;
  signals_.push_back({job.id, SIGCONT});
  for (ProcessUsage& process : job.attempt->usage.processes) process.stopped = false;
}

// A tool that could not be told to use fewer threads, or did not listen, has its surplus processes
// paused while they are still small.
void Core::KeepNarrow(Job& job) {
  Attempt& run = *job.attempt;
  const std::vector<const ProcessUsage*> workers = job.Workers(now_.tuning);
  // Those that run may be waiting for a paused one, as at the two ends of a pipe.
  if (std::ssize(workers) > job.threads && run.idle_for > now_.tuning.longest_narrowed_wait) {
    ++job.threads;
    run.idle_for = 0s;
  }
  for (int i = 0; i < std::ssize(workers); ++i) {
    const bool surplus = i >= job.threads;
    if (surplus == workers[i]->stopped) continue;
    signals_.push_back({job.id, surplus ? SIGSTOP : SIGCONT, workers[i]->pid});
    run.was_paused = true;
  }
}

void Core::End(Seconds now, Job& job, int signal) {
  job.state = State::kEnding;
  job.attempt->ending_since = now;
  job.attempt->last_signal = signal;
  if (job.attempt->is_parked()) moves_.push_back({job.id, Move::kKillParked});
  signals_.push_back({job.id, signal});
  if (signal != SIGKILL) signals_.push_back({job.id, SIGCONT});  // Or it could not act on it.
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

Seconds Core::NextSample() const {
  const Tuning& tuning = now_.tuning;
  const auto count = static_cast<double>(now_.running.size());
  Seconds interval = std::min(tuning.slowest_sample + tuning.slowest_sample_per_job * count,
                              tuning.longest_between_samples);
  // A few jobs may break into a sprint at any moment, and the rest may speed up.
  Bytes fastest =
      tuning.sprint_per_core * std::clamp(std::min(count, now_.cores), 1.0, tuning.sprinting_cores);
  for (const Job* job : now_.running) {
    if (!job->paused()) fastest += job->attempt->growth;
    if (job->ending()) interval = std::min(interval, tuning.waiting_sample);
    if (job->attempt->move) interval = std::min(interval, tuning.waiting_sample / 2);
  }
  interval = std::min<Seconds>(interval, 0.5s * (now_.room.margin / fastest));
  // While jobs wait, what a young job turns out to be decides whether they can start.
  if (is_holding()) {
    interval = std::min(
        interval, count == 0 ? tuning.waiting_sample : now_.running.back()->attempt->work / 2);
  }
  return now_.now +
         std::max(interval, tuning.fastest_sample + tuning.fastest_sample_per_job * count);
}

void Core::WasSuspended(Seconds now) {
  for (Job* job : now_.running) {
    job->attempt->was_paused = true;
    job->attempt->ending_since += now - now_.now;
    if (job->paused()) signals_.push_back({job->id, SIGSTOP});
  }
  now_.now = now;
}

void Core::Stop(bool signalled) {
  stopping_ = true;
  signalled_ |= signalled;
  StopWaiting();
  for (Job* job : now_.running) {
    if (!signalled || job->ending()) continue;
    // A parked script gets its memory back in its turn, to tidy up with. A compiler's driver does
    // that.
    if (job->attempt->is_parked() && !job->restartable()) continue;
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
    if (run.usage.hosts_ninja) continue;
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
