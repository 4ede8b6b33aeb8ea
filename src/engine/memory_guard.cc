#include "engine/memory_guard.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "os/cpus.h"
#include "os/poller.h"
#include "policy/nvcc.h"

namespace headroom {
namespace {

constexpr Seconds kTimeToTidyUp = 1s;
constexpr Seconds kFreshSample = 4ms;
// nvcc goes on for some seconds after one of its children is killed.
constexpr Seconds kShortageEcho = 5s;
constexpr std::string_view kBudgetVariable = "NINJA_MEMORY";

}  // namespace

Result<std::unique_ptr<MemoryGuard>> MemoryGuard::Create(const Workspace& workspace,
                                                         const Plan& plan,
                                                         const MemorySettings& settings,
                                                         int max_jobs, MemoryListener& listener) {
  SchedulerSettings scheduling{.cores = UsableCpus(), .max_jobs = max_jobs};
  ASSIGN_OR_RETURN(scheduling.pools, PoolQuotas(workspace, settings.pools));
  Profile profile;
  if (!settings.profile.empty()) {
    ASSIGN_OR_RETURN(profile, Profile::Load(workspace.directory().fd(), settings.profile));
  }
  std::unique_ptr<MemoryGuard> guard(new MemoryGuard(
      workspace, plan, settings, std::move(scheduling), std::move(profile), listener));
  guard->Sample();
  guard->scheduler_.Survey(plan.Unfinished());
  if (const std::optional<Error>& error = guard->catalog_.error()) return *error;
  return guard;
}

MemoryGuard::MemoryGuard(const Workspace& workspace, const Plan& plan,
                         const MemorySettings& settings, SchedulerSettings scheduling,
                         Profile profile, MemoryListener& listener)
    : plan_(plan),
      max_jobs_(scheduling.max_jobs),
      passes_budget_on_(settings.budget_origin != kBudgetVariable),
      catalog_(workspace, plan, std::move(profile)),
      watch_(settings, listener),
      scheduler_(catalog_, std::move(scheduling)),
      report_(scheduler_, catalog_, listener, settings.explain) {}

Result<std::optional<EdgeId>> MemoryGuard::Choose() {
  // A whole wave may be about to start, and must not do so on a limit that has since fallen.
  if (wards_.empty() && MonotonicNow() - scheduler_.snapshot().now > kFreshSample) Sample();
  const EdgeId first = plan_.ready().front();
  std::optional<Candidate> job = scheduler_.ChooseFreely(first);
  if (!job) {
    job = watch_.Exclusively([&] {
      if (sample_is_stale_ || watch_.has_company()) Sample();
      std::optional<Candidate> choice = scheduler_.Choose(first);
      // Claim the room before another instance can look.
      Claim claim = scheduler_.OwnClaim();
      if (choice) {
        ++claim.working;
        claim.yet_to_grow += choice->estimate.peak;
        claim.running_alone |= choice->alone;
      }
      watch_.Publish(claim);
      return choice;
    });
  }
  if (const std::optional<Error>& error = catalog_.error()) return *error;
  if (!job) {
    report_.Held();
    return std::optional<EdgeId>();
  }
  chosen_ = *job;
  return std::optional(job->edge);
}

void MemoryGuard::Prepare(SpawnOptions& options) {
  options.first_to_die = true;
  options.cgroup_procs = watch_.cgroup_procs();
  // A ninja that the job runs must keep to the same budget.
  if (passes_budget_on_ && watch_.budget() < Bytes::Unlimited()) {
    options.variables.push_back(Concat(kBudgetVariable, "=", watch_.budget().count(), "B"));
  }
  if (scheduler_.CutsThreads(chosen_)) {
    const char* const own = std::getenv(std::string(kNvccFlagsVariable).c_str());
    options.variables.push_back(Concat(
        kNvccFlagsVariable, "=", NvccFlagsWithThreads(own != nullptr ? own : "", chosen_.threads)));
  }
}

void MemoryGuard::Started(Child& child) {
  report_.Started(chosen_);
  scheduler_.Started(MonotonicNow(), chosen_);
  wards_.push_back({.child = &child,
                    .oom_kills_at_start = watch_.OomKills(),
                    .threads_changed = scheduler_.CutsThreads(chosen_),
                    .waited = report_.TakeWait()});
  watch_.Publish(scheduler_.OwnClaim());
}

Seconds MemoryGuard::next_sample() const {
  return scheduler_.snapshot().now + scheduler_.SampleInterval();
}

void MemoryGuard::Sample() {
  trees_.clear();
  for (const Ward& ward : wards_) trees_.push_back(ward.child->tree());
  const Snapshot& now = scheduler_.snapshot();
  const Seconds last_sample = now.now;
  for (const Measure& measure : scheduler_.Observe(watch_.Look(MonotonicNow(), trees_))) {
    Apply(measure);
  }
  sample_is_stale_ = false;

  const Claim claim = scheduler_.OwnClaim();
  watch_.Publish(claim);
  if (now.room.is_short()) short_at_ = now.now;
  recent_use_ = recent_use_ * std::exp2(-((now.now - last_sample) / kShortageEcho));
  if (claim.used + now.others.used >= recent_use_) {
    recent_use_ = claim.used + now.others.used;
    recent_others_ = watch_.in_use() - claim.used;
  }
  for (size_t i = 0; i < wards_.size(); ++i) NoteGrowth(wards_[i], now.running[i]);
  const size_t free_slots = std::max(max_jobs_ - std::ssize(wards_), ptrdiff_t{0});
  report_.Sampled(static_cast<int>(std::min(plan_.ready().size(), free_slots)), watch_.LimitSize());
}

void MemoryGuard::Apply(const Measure& measure) {
  Ward& ward = *WardOf(measure.edge);
  switch (measure.kind) {
    case Measure::Kind::kPause:
      ward.child->Signal(SIGSTOP);
      break;
    case Measure::Kind::kResume:
    case Measure::Kind::kParole:
      ward.child->Signal(SIGCONT);
      break;
    case Measure::Kind::kEvict:
    case Measure::Kind::kAbandon:
      ward.child->End(MonotonicNow() + kTimeToTidyUp);
      ward.ended_by = measure.kind;
      break;
  }
  report_.Applied(measure);
}

// Notes each large step of growth at once, so that even a build that is killed teaches the next.
void MemoryGuard::NoteGrowth(Ward& ward, const Attempt& job) {
  ward.hosted_ninja |= job.usage.hosts_ninja;
  const Bytes known = job.facts->learned ? job.facts->learned->peak : Bytes();
  if (job.peak < std::max({ward.remembered, known, History::kSmallestPeak}) * 1.25) return;
  if (scheduler_.snapshot().room.thrashing) return;  // Touching a file could stall the watch.
  ward.remembered = job.peak;
  Remember(ward, job, {.peak = job.peak, .threads = job.threads}, /*lower_bound=*/true);
}

void MemoryGuard::Remember(const Ward& ward, const Attempt& job, const Footprint& seen,
                           bool lower_bound) {
  if (ward.hosted_ninja || job.facts->traits.venue != Venue::kOwnTree) return;
  catalog_.Remember(job.edge, ward.child->command(),
                    {.peak = seen.peak,
                     .lower_bound = lower_bound,
                     .duration = seen.duration,
                     .mean_share = seen.mean_share,
                     .nvcc_threads = job.facts->traits.nvcc ? seen.threads : 0});
}

// The kernel's figure fills in for what fell between samples. But it counts mapped files, and it
// starts at our own size.
Bytes MemoryGuard::PeakOf(const Ward& ward, const Attempt& job, const ExitStatus& status) {
  const Bytes mapped = watch_.meter().usage(ward.child->tree()).largest_mapped;
  const Bytes reported = status.largest_process - mapped;
  if (reported <= job.peak || status.largest_process > OwnPeakSize()) {
    return std::max(job.peak, reported);
  }
  // All that is known of a job smaller than we are is what it had the time to touch.
  const Bytes possible = 1_GiB * ((MonotonicNow() - job.started) / 1s);
  return job.peak > Bytes() ? job.peak : std::min(reported, possible);
}

bool MemoryGuard::Accept(Child& child, const ExitStatus& status, std::string_view output) {
  Ward& ward = *WardOf(child.edge());
  const Attempt& job = scheduler_.attempt(child.edge());
  ward.peak = PeakOf(ward, job, status);
  if (status.code == 0 && status.signal == 0) return true;

  const Seconds now = MonotonicNow();
  FailedAttempt failure{.exit_code = status.code,
                        .signal = status.signal,
                        .command = child.command(),
                        .output = output,
                        .traits = job.facts->traits,
                        .memory_was_short = short_at_ >= std::max(now - kShortageEcho, job.started),
                        .had_company = job.had_company,
                        .was_rerun_alone = scheduler_.entry(job.edge).rerun_alone,
                        .peak = ward.peak,
                        .duration = now - job.started};
  if (ward.oom_kills_at_start) failure.kernel_killed = watch_.OomKills() > ward.oom_kills_at_start;
  ward.verdict = Judge(failure);
  if (ward.verdict.blame == Blame::kJob) return true;
  if (failure.kernel_killed == true && !failure.memory_was_short) LearnFromKernelKill(job);
  if (job.facts->pinned) return true;
  child.End(now + kTimeToTidyUp);
  return false;
}

void MemoryGuard::LearnFromKernelKill(const Attempt& job) {
  // Jobs that were already running fell to the same shortage, and teach nothing new.
  if (limit_learned_at_ > job.started) return;
  const Bytes used = std::max(recent_use_, WardOf(job.edge)->peak);
  const std::optional<Bytes> before = scheduler_.hidden_limit();
  const std::optional<Bytes> limit =
      before ? std::max(used, *before * 0.8) : watch_.HiddenLimit(used);
  if (!limit) return;
  scheduler_.NoteHiddenLimit(*limit);
  limit_learned_at_ = MonotonicNow();
}

bool MemoryGuard::MustHurry(const Child& child) const {
  const Attempt& job = scheduler_.attempt(child.edge());
  const Room& room = scheduler_.snapshot().room;
  return job.growing() && room.headroom < room.reserve / 4;
}

void MemoryGuard::Settle(Child& child, Outcome& outcome) {
  const auto place = WardOf(child.edge());
  const Ward ward = *place;
  wards_.erase(place);
  Attempt job = scheduler_.attempt(child.edge());
  job.peak = std::max(job.peak, ward.peak);
  sample_is_stale_ = true;
  if (ward.threads_changed) DropNvccThreadsWarning(outcome.output);
  if (child.ending() && job.facts->traits.nvcc) child.RemoveNvccTemporaries();
  outcome.memory.waited_seconds = ward.waited.count();

  if (ward.ended_by == Measure::Kind::kEvict) {
    outcome.withdrawn = true;
    report_.Evicted(job, scheduler_.Evicted(job.edge));
  } else if (ward.ended_by || ward.verdict.blame != Blame::kJob) {
    SettleDeath(ward, job, outcome);
  } else {
    SettleFinished(ward, job, outcome);
  }
  watch_.Publish(scheduler_.OwnClaim());
}

void MemoryGuard::SettleFinished(const Ward& ward, const Attempt& job, Outcome& outcome) {
  const Footprint seen = scheduler_.Finished(MonotonicNow(), job.edge, job.peak, outcome.code == 0);
  // What a client or a nested build holds says nothing about the job.
  if (ward.hosted_ninja || !job.holds_its_memory()) return;
  report_.Finished(job.edge, seen.peak);
  if (outcome.code == 0) Remember(ward, job, seen, /*lower_bound=*/false);
  outcome.memory.peak_bytes = seen.peak.count();
  outcome.memory.threads = job.facts->traits.nvcc ? seen.threads : 0;
  // A job that was never sampled has no shape to record.
  if (seen.mean_share <= 0) return;
  outcome.memory.mean_bytes = (seen.peak * seen.mean_share).count();
  outcome.memory.work_seconds = seen.duration.count();
}

void MemoryGuard::SettleDeath(const Ward& ward, const Attempt& job, Outcome& outcome) {
  const bool abandoned = ward.ended_by.has_value();
  const bool surely_memory = abandoned || ward.verdict.blame == Blame::kMemory;
  const std::string what = abandoned ? "was ended at the memory limit" : ward.verdict.reason;
  if (surely_memory) {
    Remember(ward, job, {.peak = job.peak, .threads = job.threads}, /*lower_bound=*/true);
  }
  if (const auto retry = scheduler_.Died(job.edge, job.peak, surely_memory, abandoned)) {
    outcome.withdrawn = true;
    return report_.Retried(job, *retry, what, surely_memory);
  }
  if (!surely_memory) return;
  outcome.cut_short = true;
  // Whichever signal did it, the build must not pass for interrupted.
  constexpr int kKilled = 128 + SIGKILL;
  if (abandoned || outcome.code == Outcome::kInterrupted) outcome.code = kKilled;
  report_.GaveUp({.output = std::string(catalog_.OutputOf(job.edge)),
                  .what_happened = what,
                  .reached_bytes = job.peak.count(),
                  .others_bytes = scheduler_.hidden_limit() ? 0 : recent_others_.count(),
                  .limit = HiddenOr(watch_.KernelLimit()),
                  .ran_alone = !job.facts->pinned});
}

void MemoryGuard::Drop(Child& child) {
  if (scheduler_.attempt(child.edge()).paused) child.Signal(SIGCONT);
  wards_.erase(WardOf(child.edge()));
  scheduler_.Dropped(child.edge());
}

MemorySummary MemoryGuard::Summary() const {
  MemorySummary summary = report_.summary();
  summary.limit = HiddenOr(watch_.Limit());
  return summary;
}

MemoryLimit MemoryGuard::HiddenOr(MemoryLimit visible) const {
  const std::optional<Bytes> hidden = scheduler_.hidden_limit();
  if (!hidden || (visible.bytes > 0 && hidden->count() >= visible.bytes)) return visible;
  return {.bytes = hidden->count(), .source = "a hidden limit, judged from a kill"};
}

std::vector<MemoryGuard::Ward>::iterator MemoryGuard::WardOf(EdgeId edge) {
  return std::find_if(wards_.begin(), wards_.end(),
                      [edge](const Ward& ward) { return ward.child->edge() == edge; });
}

}  // namespace headroom
