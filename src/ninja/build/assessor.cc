#include "ninja/build/assessor.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "platform/clock.h"

namespace headroom {
namespace {

// nvcc goes on for some seconds after one of its children is killed.
constexpr Seconds kShortageEcho = 5s;

}  // namespace

void Assessor::NoteUse(Bytes own) {
  const Snapshot& now = scheduler_.snapshot();
  if (now.room.is_short()) short_at_ = now.now;
  recent_use_ = recent_use_ * std::exp2(-(now.since_last / kShortageEcho));
  if (own + now.others.used >= recent_use_) {
    recent_use_ = own + now.others.used;
    recent_others_ = watch_.in_use() - own;
  }
}

void Assessor::NoteGrowth(Ward& ward, const Attempt& job) {
  ward.hosted_ninja |= job.usage.hosts_ninja;
  const Bytes known = job.facts->learned ? job.facts->learned->peak : Bytes();
  if (job.peak < std::max({ward.remembered, known, History::kSmallestPeak}) * 1.25) return;
  if (scheduler_.snapshot().room.thrashing) return;  // Touching a file could stall the watch.
  ward.remembered = job.peak;
  Remember(ward, job, {.peak = job.peak, .threads = job.threads}, /*lower_bound=*/true);
}

void Assessor::Remember(const Ward& ward, const Attempt& job, const Footprint& seen,
                        bool lower_bound) {
  if (ward.hosted_ninja || job.facts->traits.venue != Venue::kOwnTree) return;
  catalog_.Remember(job.edge, ward.child->command(),
                    {.peak = seen.peak,
                     .lower_bound = lower_bound,
                     .duration = seen.duration,
                     .mean_share = seen.mean_share,
                     .nvcc_threads = job.facts->traits.nvcc ? seen.threads : 0});
}

// The kernel's figure fills in for what fell between samples. But it counts mapped files.
Bytes Assessor::PeakOf(const Ward& ward, const Attempt& job, const ExitStatus& status) {
  const Bytes mapped = watch_.meter().usage(ward.child->tree()).largest_mapped;
  return std::max(job.peak, status.largest_process - mapped);
}

bool Assessor::Stands(Ward& ward, const ExitStatus& status, std::string_view output) {
  const Attempt& job = scheduler_.attempt(ward.child->edge());
  ward.peak = PeakOf(ward, job, status);
  if (status.code == 0 && status.signal == 0) return true;

  const Seconds now = MonotonicNow();
  FailedAttempt failure{.exit_code = status.code,
                        .signal = status.signal,
                        .command = ward.child->command(),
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
  if (failure.kernel_killed == true && !failure.memory_was_short) LearnFromKernelKill(ward, job);
  return job.facts->pinned;
}

void Assessor::LearnFromKernelKill(const Ward& ward, const Attempt& job) {
  // Jobs that were already running fell to the same shortage, and teach nothing new.
  if (limit_learned_at_ > job.started) return;
  const Bytes used = std::max(recent_use_, ward.peak);
  const std::optional<Bytes> before = scheduler_.hidden_limit();
  const std::optional<Bytes> limit =
      before ? std::max(used, *before * 0.8) : watch_.HiddenLimit(used);
  if (!limit) return;
  scheduler_.NoteHiddenLimit(*limit);
  limit_learned_at_ = MonotonicNow();
}

void Assessor::Conclude(const Ward& ward, Outcome& outcome) {
  Attempt job = scheduler_.attempt(outcome.edge);
  job.peak = std::max(job.peak, ward.peak);
  outcome.memory.waited_seconds = ward.waited.count();
  if (ward.ended_by == Measure::Kind::kEvict) {
    outcome.withdrawn = true;
    report_.Evicted(job, scheduler_.Evicted(job.edge));
  } else if (ward.ended_by || ward.verdict.blame != Blame::kJob) {
    ConcludeDeath(ward, job, outcome);
  } else {
    ConcludeFinished(ward, job, outcome);
  }
}

void Assessor::ConcludeFinished(const Ward& ward, const Attempt& job, Outcome& outcome) {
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

void Assessor::ConcludeDeath(const Ward& ward, const Attempt& job, Outcome& outcome) {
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

MemoryLimit Assessor::HiddenOr(MemoryLimit visible) const {
  const std::optional<Bytes> hidden = scheduler_.hidden_limit();
  if (!hidden || (visible.bytes > 0 && hidden->count() >= visible.bytes)) return visible;
  return {.bytes = hidden->count(), .source = "a hidden limit, judged from a kill"};
}

}  // namespace headroom
