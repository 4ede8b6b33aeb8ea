// Joins the policy to real processes: samples them, carries out its measures, and settles what
// each attempt's end means.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/child.h"
#include "engine/memory_catalog.h"
#include "engine/memory_report.h"
#include "engine/memory_watch.h"
#include "engine/supervisor.h"
#include "policy/judge.h"

namespace headroom {

class MemoryGuard {
 public:
  static Result<std::unique_ptr<MemoryGuard>> Create(const Workspace& workspace, const Plan& plan,
                                                     const MemorySettings& settings, int max_jobs,
                                                     MemoryListener& listener);

  Meter& meter() { return watch_.meter(); }

  // As Supervisor::Choose.
  Result<std::optional<EdgeId>> Choose();
  bool is_holding() const { return scheduler_.hold() != Hold::kNone; }
  void StopHolding() { scheduler_.StopWaiting(); }

  // These concern the edge last chosen. `child` must last until Settle or Drop has been called.
  void Prepare(SpawnOptions& options);
  void Started(Child& child);

  Seconds next_sample() const;
  void Sample();

  // The command ended by itself. Returns false if it will run again, in which case the child is
  // told to end what is left of it, and Settle must wait until that is gone.
  bool Accept(Child& child, const ExitStatus& status, std::string_view output);
  // Whether memory is so short that an ending job cannot be given time to tidy up.
  bool MustHurry(const Child& child) const;
  // Fills in what memory has to say about an attempt that is over.
  void Settle(Child& child, Outcome& outcome);
  // The build is being cancelled: let the child run, and forget it.
  void Drop(Child& child);

  MemorySummary Summary() const;

 private:
  struct Ward {
    Child* child;
    std::optional<uint64_t> oom_kills_at_start;
    bool threads_changed = false;
    Seconds waited{};
    Bytes remembered;  // The lower bound that the per-user store has.
    bool hosted_ninja = false;
    std::optional<Measure::Kind> ended_by;
    Bytes peak;  // Set when it ends by itself, with the verdict.
    Verdict verdict;
  };

  MemoryGuard(const Workspace& workspace, const Plan& plan, const MemorySettings& settings,
              SchedulerSettings scheduling, Profile profile, MemoryListener& listener);

  std::vector<Ward>::iterator WardOf(EdgeId edge);
  void Apply(const Measure& measure);
  void NoteGrowth(Ward& ward, const Attempt& job);
  void Remember(const Ward& ward, const Attempt& job, const Footprint& seen, bool lower_bound);
  Bytes PeakOf(const Ward& ward, const Attempt& job, const ExitStatus& status);
  void LearnFromKernelKill(const Attempt& job);
  void SettleFinished(const Ward& ward, const Attempt& job, Outcome& outcome);
  void SettleDeath(const Ward& ward, const Attempt& job, Outcome& outcome);
  MemoryLimit HiddenOr(MemoryLimit visible) const;

  const Plan& plan_;
  int max_jobs_;
  bool passes_budget_on_;
  MemoryCatalog catalog_;
  MemoryWatch watch_;
  Scheduler scheduler_;
  MemoryReport report_;

  std::vector<Ward> wards_;  // In the order of the scheduler's running jobs.
  std::vector<TreeId> trees_;
  Candidate chosen_;
  bool sample_is_stale_ = false;
  std::optional<Seconds> short_at_;
  std::optional<Seconds> limit_learned_at_;
  Bytes recent_use_;     // The most that jobs held lately.
  Bytes recent_others_;  // What everything else held at that time.
};

}  // namespace headroom
