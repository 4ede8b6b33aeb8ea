#include "governor/scheduler.h"

#include <algorithm>
#include <cassert>
#include <utility>

namespace headroom {
namespace {

constexpr Seconds kParole = 2s;
constexpr Seconds kShortestInterval = 5ms;
// About as fast as one core can touch new pages.
constexpr Bytes kFastestGrowthPerCore = 2_GiB;

}  // namespace

Scheduler::Scheduler(Catalog& catalog, SchedulerSettings settings)
    : settings_(std::move(settings)), backlog_(catalog, estimator_, settings_.max_jobs) {
  snapshot_.cores = settings_.cores;
}

std::span<const Measure> Scheduler::Observe(const Observation& observation) {
  const Seconds elapsed = observation.now - snapshot_.now;
  snapshot_.others = observation.others;
  UpdateAttempts(observation, elapsed);
  snapshot_.now = observation.now;
  snapshot_.since_last = elapsed;

  Bytes used = observation.others.used;
  for (const Attempt& job : snapshot_.running) used += job.usage.hosts_ninja ? Bytes() : job.size;
  snapshot_.room = gauge_.Read(observation.now, observation.supply, used, observation.budget);
  snapshot_.pressed_for = snapshot_.room.margin < Bytes() ? snapshot_.pressed_for + elapsed : 0s;

  for (const Attempt& job : snapshot_.running) estimator_.NoteUnfinished(job);
  for (Attempt& job : snapshot_.running) {
    job.estimate = estimator_.ForRunning(job, snapshot_.room.capacity);
  }

  measures_.clear();
  Relieve(snapshot_, scratch_, measures_);
  for (const Measure& measure : measures_) Apply(measure);
  return measures_;
}

void Scheduler::UpdateAttempts(const Observation& observation, Seconds elapsed) {
  std::vector<Attempt>& running = snapshot_.running;
  assert(observation.jobs.size() == running.size());
  double runnable = observation.others.busy;
  for (const Usage& usage : observation.jobs) runnable += usage.hosts_ninja ? 0 : usage.runnable;
  const double speed = settings_.cores / std::max(runnable, settings_.cores);
  const Bytes server_share = ServerShare(observation);
  int paused = 0;

  for (size_t i = 0; i < running.size(); ++i) {
    Attempt& job = running[i];
    const Seconds work_before = job.work;
    const bool served = job.facts->traits.venue == Venue::kLocalServer;
    job.Update(observation.jobs[i], served ? server_share : Bytes(),
               std::min(elapsed, observation.now - job.started), speed, snapshot_.room.stuck_below);
    job.had_company |= observation.others.working > 0;
    paused += job.paused ? 1 : 0;
    snapshot_.work_done += job.work - work_before;
  }
  snapshot_.lost_to_pauses =
      std::max<Seconds>(snapshot_.lost_to_pauses + elapsed * (paused - 1), 0s);
}

// A compiler server works outside our trees. Whatever memory has gone missing since its clients
// began is put down to them, in equal parts.
Bytes Scheduler::ServerShare(const Observation& observation) {
  Bytes headroom = observation.supply.headroom + observation.others.used;
  for (const Usage& usage : observation.jobs) headroom += usage.hosts_ninja ? Bytes() : usage.size;
  const auto clients = std::count_if(
      snapshot_.running.begin(), snapshot_.running.end(),
      [](const Attempt& job) { return job.facts->traits.venue == Venue::kLocalServer; });
  if (clients == 0 || headroom > headroom_without_servers_) headroom_without_servers_ = headroom;
  return clients == 0 ? Bytes() : (*headroom_without_servers_ - headroom) / int64_t{clients};
}

void Scheduler::Apply(const Measure& measure) {
  Attempt& job = Find(measure.edge);
  binds_ = true;
  job.paused = measure.kind == Measure::Kind::kPause;
  job.paused_for = 0s;
  if (measure.kind == Measure::Kind::kParole) job.parole = kParole;
  job.ending |= measure.kind == Measure::Kind::kEvict || measure.kind == Measure::Kind::kAbandon;
  if (job.ending) snapshot_.lost_to_pauses = 0s;
}

Seconds Scheduler::SampleInterval() const {
  const std::vector<Attempt>& running = snapshot_.running;
  const auto count = static_cast<double>(running.size());
  // Often enough to catch peaks, and rarely enough to cost well under 1% of a core.
  Seconds interval = std::min<Seconds>(100ms + 8ms * count, 600ms);
  // A few jobs may break into a sprint at any moment, and the rest may speed up.
  Bytes fastest = kFastestGrowthPerCore * std::clamp(std::min(count, settings_.cores), 1.0, 4.0);
  for (const Attempt& job : running) fastest += job.paused ? Bytes() : job.growth;
  interval = std::min<Seconds>(interval, 0.5s * (snapshot_.room.margin / fastest));
  // While jobs wait, what a young job turns out to be decides whether they can start.
  if (hold_ != Hold::kNone) {
    interval = std::min<Seconds>(interval, running.empty() ? 20ms : running.back().work / 2);
  }
  return std::max<Seconds>(interval, kShortestInterval + 0.1ms * count);
}

void Scheduler::Survey(std::span<const EdgeId> edges) {
  binds_ = backlog_.WouldOverfill(snapshot_, edges) && settings_.max_jobs > 1;
}

// Compilers beyond the cores gain nothing, and are the first to be evicted if the guess was low. So
// they start only if the whole wave that -j allows would fit.
bool Scheduler::IsPlentifulFor(const Candidate& job) {
  const CommandTraits& traits = backlog_[job.edge].facts.traits;
  const bool compiles_here = traits.role == Role::kCompile && traits.venue == Venue::kOwnTree;
  const int slots = settings_.max_jobs - static_cast<int>(snapshot_.running.size());
  const int wave = std::min(slots, static_cast<int>(backlog_.CountReady()));
  return IsPlentiful(snapshot_, job, compiles_here && job.estimate.is_guess() ? wave : 1);
}

std::optional<Candidate> Scheduler::ChooseFreely(EdgeId first) {
  if (binds_) return std::nullopt;
  const Candidate job = backlog_.Consider(snapshot_, first);
  if (!IsPlentifulFor(job) || !FitsPool(snapshot_, job, settings_.pools)) {
    return std::nullopt;
  }
  StopWaiting();
  return job;
}

std::optional<Candidate> Scheduler::Choose(EdgeId first) {
  if (std::optional<Candidate> job = ChooseFreely(first)) return job;
  const Candidate ninjas_choice = backlog_.Consider(snapshot_, first);
  const bool plentiful = IsPlentifulFor(ninjas_choice);

  Admission admission{Hold::kCores, &ninjas_choice};
  if ((plentiful && !binds_) || !CoresAreBusy(snapshot_)) {
    if (!binds_) admission = Admit(snapshot_, {&ninjas_choice, 1}, settings_.pools);
    binds_ |= admission.hold == Hold::kMemory;
    if (admission.hold != Hold::kNone) {
      admission = Admit(snapshot_, backlog_.Rank(snapshot_), settings_.pools);
      if (!backlog_.Confirm(snapshot_, *admission.job)) {
        admission = Admit(snapshot_, backlog_.Rank(snapshot_), settings_.pools);
      }
    }
  }
  if (admission.promise.edge != kNone<EdgeId>) snapshot_.promise = admission.promise;
  if (admission.hold == Hold::kNone) {
    StopWaiting();
    const Candidate job = backlog_.Consider(snapshot_, admission.job->edge, admission.job->threads);
    // The caller takes a phony edge without starting it.
    if (backlog_[job.edge].facts.phony) backlog_.Take(job.edge);
    return job;
  }
  hold_ = admission.hold;
  held_ = *admission.job;
  if (hold_ == Hold::kPool) {
    snapshot_.waiting_since.reset();
  } else if (!snapshot_.waiting_since) {
    snapshot_.waiting_since = snapshot_.now;
  }
  return std::nullopt;
}

void Scheduler::StopWaiting() {
  hold_ = Hold::kNone;
  snapshot_.waiting_since.reset();
}

bool Scheduler::CutsThreads(const Candidate& job) {
  return job.threads < ThreadsAsked(backlog_[job.edge].facts, settings_.cores);
}

void Scheduler::Started(Seconds now, const Candidate& job) {
  backlog_.Take(job.edge);
  if (snapshot_.promise.edge == job.edge) snapshot_.promise = {};
  bool company = snapshot_.others.working > 0;
  for (Attempt& other : snapshot_.running) {
    other.had_company = true;
    company |= other.working();
  }
  snapshot_.running.push_back({.edge = job.edge,
                               .facts = &backlog_[job.edge].facts,
                               .estimate = job.estimate,
                               .threads = job.threads,
                               .alone = job.alone,
                               .evictions = backlog_[job.edge].evictions,
                               .had_company = company,
                               .started = now,
                               .busy = job.estimate.cores});
}

Footprint Scheduler::Finished(Seconds now, EdgeId edge, Bytes peak, bool succeeded) {
  Attempt job = Remove(edge);
  const Seconds unsampled = now - std::max(snapshot_.now, job.started);
  job.work += unsampled;
  job.byte_seconds += static_cast<double>(job.size.count()) * unsampled.count();
  job.peak = std::max(job.peak, peak);
  const Footprint seen = job.footprint();
  if (succeeded && !job.usage.hosts_ninja) estimator_.NoteFinished(edge, *job.facts, seen);
  return seen;
}

Retry Scheduler::Evicted(EdgeId edge) {
  Requeue(edge, Bytes());
  Backlog::Entry& entry = backlog_[edge];
  entry.alone = ++entry.evictions >= Attempt::kEvictionsBeforeAlone;
  return {.alone = entry.alone};
}

std::optional<Retry> Scheduler::Died(EdgeId edge, Bytes peak, bool surely_memory, bool abandoned) {
  const Attempt job = Requeue(edge, peak);
  Backlog::Entry& entry = backlog_[edge];
  binds_ |= surely_memory;
  if (entry.facts.pinned) return std::nullopt;

  Retry retry{.alone = true};
  // Company that held next to nothing cannot have been the trouble.
  const Bytes beside = OwnClaim().used + snapshot_.others.used;
  const bool tried_alone = entry.rerun_alone || (abandoned && beside < snapshot_.room.reserve / 4);
  const bool too_large = !job.had_company || job.peak > snapshot_.room.capacity * 0.9;
  if (surely_memory && job.threads > 1 && (tried_alone || too_large)) {
    retry.fewer_threads = entry.thread_cap = job.threads / 2;
    backlog_.CapThreads(entry.facts.traits.kind, retry.fewer_threads);
  } else if (tried_alone) {
    return std::nullopt;
  }
  entry.alone = entry.rerun_alone = true;
  return retry;
}

void Scheduler::Dropped(EdgeId edge) { Remove(edge); }

Attempt Scheduler::Requeue(EdgeId edge, Bytes lower_bound) {
  Attempt job = Remove(edge);
  Backlog::Entry& entry = backlog_[edge];
  const Footprint before = WithThreads(entry.facts.at_least.value_or(Footprint{}), job.threads);
  job.peak = std::max({job.peak, lower_bound, before.peak});
  entry.facts.at_least = Footprint{.peak = job.peak, .threads = job.threads};
  backlog_.PutBack(edge);
  snapshot_.work_lost += job.work;
  return job;
}

Attempt Scheduler::Remove(EdgeId edge) {
  Attempt& place = Find(edge);
  const Attempt job = place;
  snapshot_.running.erase(snapshot_.running.begin() + (&place - snapshot_.running.data()));
  return job;
}

const Attempt& Scheduler::attempt(EdgeId edge) const {
  const auto found = std::find_if(snapshot_.running.begin(), snapshot_.running.end(),
                                  [edge](const Attempt& job) { return job.edge == edge; });
  assert(found != snapshot_.running.end());
  return *found;
}

Attempt& Scheduler::Find(EdgeId edge) { return const_cast<Attempt&>(attempt(edge)); }

Claim Scheduler::OwnClaim() const {
  Claim claim{.waiting_since = snapshot_.waiting_since};
  if (claim.waiting_since) {
    claim.waiting_size = held_.estimate.peak;
    claim.wants_alone = held_.alone;
  }
  for (const Attempt& job : snapshot_.running) {
    if (job.usage.hosts_ninja) continue;
    claim.used += job.size;
    claim.yet_to_grow += job.paused ? Bytes() : job.yet_to_grow();
    claim.evicting |= job.ending;
    if (!job.working()) continue;
    ++claim.working;
    claim.busy += job.paused ? 0 : job.busy;
    claim.running_alone |= job.alone;
    if (!claim.oldest_start) claim.oldest_start = job.started;
  }
  if (const Attempt* victim = CheapestVictim(snapshot_)) claim.victim_cost = EvictionCost(*victim);
  return claim;
}

}  // namespace headroom
