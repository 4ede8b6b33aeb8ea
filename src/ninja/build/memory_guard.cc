#include "ninja/build/memory_guard.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "ninja/build/nvcc_temporaries.h"
#include "platform/clock.h"
#include "platform/cpus.h"
#include "toolchain/narrowing.h"

namespace headroom {
namespace {

constexpr Seconds kTimeToTidyUp = 1s;
constexpr Seconds kFreshSample = 4ms;
constexpr std::string_view kBudgetVariable = "NINJA_MEMORY";

}  // namespace

Result<std::unique_ptr<MemoryGuard>> MemoryGuard::Create(const Workspace& workspace,
                                                         const Plan& plan,
                                                         const MemorySettings& settings,
                                                         int max_jobs, MemoryListener& listener) {
  SchedulerSettings scheduling{.cores = UsableCpus(), .max_jobs = max_jobs};
  ASSIGN_OR_RETURN(scheduling.pools, PoolQuotas(workspace, settings.pools));
  ASSIGN_OR_RETURN(KnownSizes sizes, KnownSizes::Load(workspace, settings.profile));
  std::unique_ptr<MemoryGuard> guard(new MemoryGuard(
      workspace, plan, settings, std::move(scheduling), std::move(sizes), listener));
  guard->Sample();
  guard->scheduler_.Survey(plan.Unfinished());
  if (const std::optional<Error>& error = guard->catalog_.error()) return *error;
  return guard;
}

MemoryGuard::MemoryGuard(const Workspace& workspace, const Plan& plan,
                         const MemorySettings& settings, SchedulerSettings scheduling,
                         KnownSizes sizes, MemoryListener& listener)
    : plan_(plan),
      max_jobs_(scheduling.max_jobs),
      passes_budget_on_(settings.budget_origin != kBudgetVariable),
      catalog_(workspace.graph(), plan, std::move(sizes)),
      watch_(settings, listener),
      scheduler_(catalog_, std::move(scheduling)),
      report_(scheduler_, catalog_, listener, settings.explain),
      assessor_(scheduler_, catalog_, watch_, report_) {}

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
  // Killing a server's client would free nothing, and leave its compiler to run beside the rerun.
  options.first_to_die = scheduler_.entry(chosen_.edge).facts.traits.venue != Venue::kLocalServer;
  options.cgroup_procs = watch_.cgroup_procs();
  // A ninja that the job runs must keep to the same budget.
  if (passes_budget_on_ && watch_.budget() < Bytes::Unlimited()) {
    options.variables.push_back(Concat(kBudgetVariable, "=", watch_.budget().count(), "B"));
  }
  if (scheduler_.CutsThreads(chosen_)) {
    const char* const own = std::getenv("NVCC_APPEND_FLAGS");
    options.variables.push_back(
        Concat("NVCC_APPEND_FLAGS=", own != nullptr ? own : "", " --threads ", chosen_.threads));
  }
}

void MemoryGuard::Started(Child& child) {
  const bool cut = scheduler_.CutsThreads(chosen_);
  report_.Started(chosen_, cut);
  scheduler_.Started(MonotonicNow(), chosen_);
  wards_.push_back({.child = &child,
                    .oom_kills_at_start = watch_.OomKills(),
                    .threads_changed = cut,
                    .waited = report_.TakeWait()});
  watch_.Publish(scheduler_.OwnClaim());
}

Seconds MemoryGuard::next_sample() const {
  return scheduler_.snapshot().now + scheduler_.SampleInterval();
}

void MemoryGuard::Sample() {
  trees_.clear();
  for (const Ward& ward : wards_) trees_.push_back(ward.child->tree());
  for (const Measure& measure : scheduler_.Observe(watch_.Look(MonotonicNow(), trees_))) {
    Apply(measure);
  }
  sample_is_stale_ = false;

  const Claim claim = scheduler_.OwnClaim();
  watch_.Publish(claim);
  assessor_.NoteUse(claim.used);
  const std::vector<Attempt>& running = scheduler_.snapshot().running;
  for (size_t i = 0; i < wards_.size(); ++i) assessor_.NoteGrowth(wards_[i], running[i]);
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

bool MemoryGuard::Accept(Child& child, const ExitStatus& status, std::string_view output) {
  if (assessor_.Stands(*WardOf(child.edge()), status, output)) return true;
  child.End(MonotonicNow() + kTimeToTidyUp);
  return false;
}

bool MemoryGuard::MustHurry(const Child& child) const {
  const Attempt& job = scheduler_.attempt(child.edge());
  const Room& room = scheduler_.snapshot().room;
  return job.growing() && room.headroom < room.reserve / 4;
}

void MemoryGuard::Settle(Child& child, Outcome& outcome) {
  const auto ward = WardOf(child.edge());
  if (ward->threads_changed) DropNarrowingWarnings(outcome.output);
  if (child.ending() && scheduler_.attempt(child.edge()).facts->traits.nvcc) {
    RemoveNvccTemporaries(child.pids_when_ended(), child.spawned_at());
  }
  assessor_.Conclude(*ward, outcome);
  wards_.erase(ward);
  sample_is_stale_ = true;
  watch_.Publish(scheduler_.OwnClaim());
}

void MemoryGuard::Drop(Child& child) {
  if (scheduler_.attempt(child.edge()).paused) child.Signal(SIGCONT);
  wards_.erase(WardOf(child.edge()));
  scheduler_.Dropped(child.edge());
}

MemorySummary MemoryGuard::Summary() const {
  MemorySummary summary = report_.summary();
  summary.limit = assessor_.HiddenOr(watch_.Limit());
  return summary;
}

std::vector<Ward>::iterator MemoryGuard::WardOf(EdgeId edge) {
  return std::find_if(wards_.begin(), wards_.end(),
                      [edge](const Ward& ward) { return ward.child->edge() == edge; });
}

}  // namespace headroom
