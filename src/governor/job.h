// What the policy knows about a job: before it runs, and while it does.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/duration.h"
#include "base/ids.h"
#include "toolchain/command.h"

namespace headroom {

// What one attempt was seen to use.
struct Footprint {
  Bytes peak;
  Seconds duration{};     // Zero if unknown.
  double mean_share = 0;  // Mean size over peak; zero if unknown.
  int threads = 1;        // How many targets nvcc compiled at once.
};

// What the manifest and earlier builds say.
struct JobFacts {
  CommandTraits traits;
  bool phony = false;
  bool pinned = false;     // Never paused, ended or rerun: console and `ninja_no_restart` edges.
  bool generator = false;  // Never evicted.
  PoolId pool = kNone<PoolId>;
  Bytes declared;
  std::optional<Footprint> learned;
  std::optional<Footprint> at_least;  // From an attempt that did not finish.
};

// Where an estimate comes from, best first.
enum class Basis : uint8_t { kDeclared, kLearned, kSiblings, kPrior };

struct Estimate {
  Bytes peak;             // Typical: half of all jobs may outgrow a guess.
  Bytes worst;            // More than this would be a surprise.
  Seconds duration{};     // Zero if unknown.
  double mean_share = 1;  // Mean size over peak.
  double cores = 1;       // How many it keeps busy.
  Basis basis = Basis::kPrior;
  bool outgrown = false;  // It was no guess, but the job has proved it wrong.

  bool is_guess() const { return basis >= Basis::kSiblings; }
  bool is_trusted() const { return !is_guess() && !outgrown; }
};

// One sample of a running job.
struct Usage {
  Bytes size;
  Seconds cpu{};
  Seconds user_cpu{};
  int runnable = 0;
  bool in_io = false;
  bool hosts_ninja = false;  // Another instance of us runs inside it, and manages that memory.
};

// A running job.
struct Attempt {
  // A job with no sign of life for this long is taken to be a server, or blocked on another job.
  static constexpr Seconds kIdleAfter = 10s;
  static constexpr int kEvictionsBeforeAlone = 3;

  EdgeId edge{};
  const JobFacts* facts = nullptr;
  Estimate estimate;
  int threads = 1;
  bool alone = false;  // Nothing may start beside it.
  int evictions = 0;   // Of earlier attempts.
  bool had_company = false;
  Seconds started{};

  Usage usage;
  Bytes size;  // With its share of a compiler server's memory.
  Bytes peak;
  Bytes growth;     // Per second, lately. A paused job keeps its last figure.
  double busy = 1;  // Cores that it wants, lately.

  // Clocks that stop while it is paused.
  Seconds work{};       // Also slowed when jobs outnumber the cores.
  Seconds still_for{};  // Since its peak last rose.
  Seconds idle_for{};   // Since it last grew or computed.
  Seconds stuck_for{};  // In a stall at the limit, computing next to nothing.
  double byte_seconds = 0;

  bool paused = false;
  Seconds paused_for{};
  Seconds parole{};     // How much longer it runs regardless, after a pause that hit its limit.
  bool ending = false;  // We have told it to end.

  // Takes in a sample that is `elapsed` after the last. `shared` is memory used on its behalf
  // outside its tree; `speed` is the share of a core that each runnable thread got.
  void Update(const Usage& now, Bytes shared, Seconds elapsed, double speed, double stuck_below);

  Footprint footprint() const;
  Bytes yet_to_grow() const;
  bool growing() const { return growth > 1_MiB; }
  // Whether waiting for it is sure to lead somewhere.
  bool working() const { return !usage.hosts_ninja && idle_for < kIdleAfter; }
  // Whether its own processes are the ones that hold its memory.
  bool holds_its_memory() const;
  bool has_last_chance() const { return evictions + 1 >= kEvictionsBeforeAlone; }
  bool can_pause() const;
  bool can_evict() const;
  // Compilers and linkers can be run twice. Of other commands we do not know.
  bool is_repeatable() const;
};

}  // namespace headroom
