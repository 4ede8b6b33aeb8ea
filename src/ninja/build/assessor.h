// Draws the lessons from each attempt: how large the job is, whether memory ended it, and whether
// it runs again.
#pragma once

#include <optional>
#include <string_view>

#include "governor/judge.h"
#include "ninja/build/child.h"
#include "ninja/build/memory_catalog.h"
#include "ninja/build/memory_report.h"
#include "ninja/build/memory_watch.h"
#include "ninja/build/outcome.h"

namespace headroom {

// What the engine knows of a running attempt, beyond what the policy does.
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

class Assessor {
 public:
  Assessor(Scheduler& scheduler, MemoryCatalog& catalog, MemoryWatch& watch, MemoryReport& report)
      : scheduler_(scheduler), catalog_(catalog), watch_(watch), report_(report) {}

  // After each sample. `own` is what our jobs hold.
  void NoteUse(Bytes own);
  // Stores each large step of growth at once, so that even a build that is killed teaches the next.
  void NoteGrowth(Ward& ward, const Attempt& job);

  // The command ended by itself. False if memory may be to blame and the job can be run again.
  bool Stands(Ward& ward, const ExitStatus& status, std::string_view output);
  // Ends the attempt in the scheduler, and fills in what memory has to say about it.
  void Conclude(const Ward& ward, Outcome& outcome);

  // The limit that a kill has revealed, if it is lower than the `visible` one.
  MemoryLimit HiddenOr(MemoryLimit visible) const;

 private:
  void Remember(const Ward& ward, const Attempt& job, const Footprint& seen, bool lower_bound);
  Bytes PeakOf(const Ward& ward, const Attempt& job, const ExitStatus& status);
  void LearnFromKernelKill(const Ward& ward, const Attempt& job);
  void ConcludeFinished(const Ward& ward, const Attempt& job, Outcome& outcome);
  void ConcludeDeath(const Ward& ward, const Attempt& job, Outcome& outcome);

  Scheduler& scheduler_;
  MemoryCatalog& catalog_;
  MemoryWatch& watch_;
  MemoryReport& report_;

  std::optional<Seconds> short_at_;
  std::optional<Seconds> limit_learned_at_;
  Bytes recent_use_;     // The most that jobs held lately.
  Bytes recent_others_;  // What everything else held at that time.
};

}  // namespace headroom
