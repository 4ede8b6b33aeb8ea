// Joins the policy to real processes: asks it what may start, samples what runs, and carries out
// its measures.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ninja/build/assessor.h"

namespace headroom {

class MemoryGuard {
 public:
  // Fails on settings that do not fit the manifest, such as an unknown pool. `max_jobs` is only for
  // reports and planning: the caller enforces it.
  static Result<std::unique_ptr<MemoryGuard>> Create(const Workspace& workspace, const Plan& plan,
                                                     const MemorySettings& settings, int max_jobs,
                                                     MemoryListener& listener);

  ProcessTrees& meter() { return watch_.meter(); }

  // The ready edge that should start next, or nothing if memory holds them all back. While memory
  // is plentiful it is the plan's first, which may be phony. Asking commits to nothing. Fails on
  // a bad `ninja_memory`. It can be nothing even with no job running, while another ninja
  // takes its turn.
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
  MemoryGuard(const Workspace& workspace, const Plan& plan, const MemorySettings& settings,
              SchedulerSettings scheduling, KnownSizes sizes, MemoryListener& listener);

  std::vector<Ward>::iterator WardOf(EdgeId edge);
  void Apply(const Measure& measure);

  const Plan& plan_;
  int max_jobs_;
  bool passes_budget_on_;
  MemoryCatalog catalog_;
  MemoryWatch watch_;
  Scheduler scheduler_;
  MemoryReport report_;
  Assessor assessor_;

  std::vector<Ward> wards_;  // In the order of the scheduler's running jobs.
  std::vector<TreeId> trees_;
  Candidate chosen_;
  bool sample_is_stale_ = false;  // A job has ended since.
};

}  // namespace headroom
