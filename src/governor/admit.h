// Decides which ready job starts next.
#pragma once

#include <cstdint>
#include <span>

#include "governor/snapshot.h"

namespace headroom {

struct Candidate {
  EdgeId edge{};
  Estimate estimate;
  int threads = 1;
  bool alone = false;
  PoolId pool = kNone<PoolId>;
  Seconds urgency{};
};

// Why nothing starts.
enum class Hold : uint8_t {
  kNone,
  kMemory,
  kCores,   // Memory is short, and another job would only wait for a core.
  kPool,    // Every ready job is in a pool that is full.
  kAlone,   // A job runs alone, or is about to.
  kOthers,  // Another instance has the next turn.
};

struct Admission {
  Hold hold = Hold::kNone;
  const Candidate* job = nullptr;  // The one to start, or the most urgent one that is held.
  Promise promise{};
};

// Whether `copies` of `job` fit even if they and every running job turn out as large as they might.
bool IsPlentiful(const Snapshot& now, const Candidate& job, int copies);

bool FitsPool(const Snapshot& now, const Candidate& job, std::span<const Quota> pools);

bool CoresAreBusy(const Snapshot& now);

// `ready` is sorted by urgency. Less urgent jobs fill gaps, but never delay the most urgent.
Admission Admit(const Snapshot& now, std::span<const Candidate> ready,
                std::span<const Quota> pools);

}  // namespace headroom
