// Decides which waiting job starts next.
#pragma once

#include <cstdint>
#include <span>

#include "governor/job.h"

namespace headroom {

// Why nothing starts.
enum class Hold : uint8_t {
  kNone,
  kMemory,
  kCores,   // Memory is short, and another job would only wait for a core.
  kPool,    // Every waiting job is in a pool that is full.
  kAlone,   // A job runs alone, or is about to.
  kOthers,  // Another instance has the next turn.
};

// When room is being kept for a job that waits. That moment is never put off, or a stream of small
// jobs that each overrun a little could starve it.
struct Promise {
  const Job* job = nullptr;
  Seconds due{};
};

struct Admission {
  Hold hold = Hold::kNone;
  Job* job = nullptr;  // The one to start, or the most urgent one that is held.
};

// The instances take turns as the jobs of one build would, most urgent first. Waiting adds to
// urgency, so that none starves.
bool OthersGoFirst(const Situation& now);
// Whether other instances claim enough of the memory to be a reason to wait.
bool IsContested(const Situation& now);
// Whether `copies` of `job` fit even if they and every running job turn out as large as they might.
bool IsPlentiful(const Situation& now, const Job& job, int copies);
bool FitsPool(const Situation& now, const Job& job);
bool CoresAreBusy(const Situation& now);
// Whether what killed the job is still in its way.
bool StrangersAreInTheWay(const Situation& now, const Job& job);

// `waiting` is sorted by urgency. Less urgent jobs fill gaps, but never delay the most urgent.
Admission Admit(const Situation& now, std::span<Job* const> waiting, Promise& promise);

}  // namespace headroom
