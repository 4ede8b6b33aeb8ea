// How a job runs next, after an attempt that did not count. A job that dies for memory climbs a
// ladder, a step for each death:
//
//   1. It runs alone, once whatever else held the memory has given it back.
//   2. It is narrowed to half as many threads or processes, down to one.
//   3. If it grew too fast to be spilled at the limit, it is spilled sooner.
//   4. It fails.
#pragma once

#include <climits>

#include "governor/verdict.h"
#include "sizes/job_record.h"

namespace headroom {

// What a job's earlier attempts have taught.
struct RunPlan {
  JobRecord at_least;
  int evictions = 0;
  int deaths = 0;
  int threads_seen = 1;  // At work together when it died, whatever its command said.
  int most_threads = INT_MAX;
  bool alone = false;             // Nothing may start beside it.
  bool never_paused = false;      // A pause may have made it fail, or stalls another.
  bool awaits_strangers = false;  // It had better not start until they have made room.
  bool too_large = false;         // For the memory, so it is spilled in good time.
};

struct Death {
  Blame blame = Blame::kMemory;
  int threads = 1;
  bool ended_by_us = false;
  bool spilled = false;
  bool could_spill = true;
  bool hosted_ninja = false;
  bool filled_memory = false;  // By itself.

  enum class Company : uint8_t {
    kNever,
    kGone,    // The other jobs hold next to nothing.
    kOlder,   // They hold memory, and began before it.
    kJoined,  // Some began after it, as they do beside a lone job that has gone idle.
  };
  Company company = Company::kNever;
  bool company_can_move = false;  // It could be parked or evicted.

  enum class Strangers : uint8_t { kFew, kPassing, kStaying };
  Strangers strangers = Strangers::kFew;
};

enum class Remedy : uint8_t {
  kNone,  // No rerun can help.
  kRerun,
  kFewerJobs,    // The system is out of processes.
  kClearTheWay,  // The other jobs are to be parked or evicted.
  kFewerThreads,
};

struct Rung {
  RunPlan plan;
  Remedy remedy = Remedy::kNone;
};

Rung Climb(RunPlan plan, const Death& death, const Tuning& tuning);

}  // namespace headroom
