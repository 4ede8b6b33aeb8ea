// The one record that holds a job from offer to verdict.
//
//   kPlanned -> kWaiting -> kRunning <-> kPaused (and perhaps parked)
//                  ^           |            |
//                  +------- kEnding <-------+      and from kRunning or kEnding to kDone
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "governor/machine.h"
#include "governor/room.h"
#include "governor/verdict.h"
#include "sizes/job_record.h"
#include "toolchain/command.h"

namespace headroom {

// What the client knows of a job before it runs.
struct JobSpec {
  std::string_view name;  // Must last as long as the governor.
  CommandTraits traits;
  bool pinned = false;         // Never paused, ended or run again.
  bool console = false;        // It shares our terminal, and its output is not captured.
  bool never_evicted = false;  // It may still be paused, and run again if it is killed.
  bool runs_once = false;      // It may be paused, but never ended or run again.
  bool shows_parts = false;    // They are reported and learned as jobs, and it is not.
  PoolId pool = kNone<PoolId>;
  Bytes declared;
  std::optional<JobRecord> known;  // From an earlier build.
  Bytes source_size;               // Zero if unknown.
  Seconds holds_up{};              // The longest chain of work that waits for it.
};

// Where an estimate comes from, best first.
enum class Basis : uint8_t { kDeclared, kLearned, kSiblings, kFirstGuess };

struct Estimate {
  Bytes peak;              // Typical: half of all jobs may outgrow a guess.
  Bytes safe;              // What to allow a job that had better not be evicted.
  Bytes worst;             // More than this would be a surprise.
  Seconds duration{};      // Zero if unknown.
  Curve curve{};           // Known if the duration is.
  double place = 0;        // How far along the curve a running job has come.
  double share_ahead = 1;  // Of the peak, the most that is still to come.
  double cores = 1;        // How many it keeps busy.
  Basis basis = Basis::kFirstGuess;
  bool outgrown = false;  // It was no guess, but the job has proved it wrong.

  Seconds time_left() const { return duration * (1 - place); }
  bool is_guess() const { return basis >= Basis::kSiblings; }
  bool is_trusted() const { return !is_guess() && !outgrown; }
};

// A job's parts at the last sample, added up.
struct PartsNow {
  int count = 0;
  int working = 0;
  int large = 0;  // Of those that have none of their own.
  Bytes whole;    // In memory and on disk.
};

// The part of the record that lasts only for one run of the command.
struct Attempt {
  Seconds started{};
  Seconds waited{};  // For memory, before that.
  Seconds place{};   // In the line for memory: when it started, or last yielded.
  int yields = 0;
  uint64_t kernel_kills_at_start = 0;
  bool began_crowded = false;  // Strangers would not make room, and it was started all the same.
  bool narrowed = false;       // It is held to fewer threads than it would use.

  std::optional<Move> move;  // That is under way.
  Bytes moved_before;        // That order,
  Bytes to_move;             // and what it asked for.
  int fruitless_moves = 0;   // In a row. Its memory may be shared, or it may be inside vfork.
  Seconds next_move_at{};
  bool spilled = false;
  bool has_come_back = false;  // From disk, and has not yet been idle.
  int fruitless_returns = 0;   // After which it only came to wait for another.

  std::optional<Division> division;
  PartsNow parts;
  std::vector<Shortfall> killed_parts;
  std::pair<Seconds, std::string> longest_paused_part;

  Usage usage;
  Bytes size;
  Bytes peak;        // With what it has on disk, and with its parts.
  Bytes remembered;  // The lower bound that the client has been told of.
  Bytes growth;      // Per second, lately. A paused job keeps its last figure.
  Bytes top_growth;  // What that would be if it did not have to share the cores.
  double busy = 1;   // Cores that it wants, lately.
  bool growing = false;
  bool working = true;  // Waiting for it is sure to lead somewhere.
  bool served = false;  // Its work is done outside it, so pausing or ending it frees nothing.

  // Clocks that stop while it is paused.
  Seconds work{};       // Also slowed when jobs outnumber the cores.
  Seconds still_for{};  // Since its peak last rose.
  Seconds idle_for{};   // Since it last grew or computed.
  Seconds stuck_for{};  // In a stall at the limit or on its file, computing next to nothing.
  double byte_seconds = 0;
  CurveTracer tracer;
  Seconds paused_for{};
  Seconds paused_in_all{};

  // What is expected of a job that has got this far, before that is set against how it is doing.
  Estimate expected;
  Bytes expected_up_to;
  Seconds expected_until{};

  // What a verdict needs to know.
  Seconds last_seen{};
  std::optional<Seconds> short_at;
  std::optional<Seconds> low_at;
  Bytes beside_strangers;  // The most that strangers held lately.
  int most_at_once = 1;    // Of its large processes.
  Bytes largest_process;
  bool had_company = false;
  bool was_paused = false;
  bool was_parked = false;
  bool ran_compiler = false;
  bool ran_nvcc = false;
  bool hosted_ninja = false;
  bool lost_process = false;  // The kernel killed one, and the rest went on.

  bool ended_by_us = false;
  Seconds ending_since{};
  int last_signal = 0;
  Verdict verdict;

  bool is_parked() const { return usage.moves.parked > Bytes() || (move && move != Move::kSpill); }
  Bytes YetToPark() const;
};

struct Kind;
struct Situation;

struct Job {
  enum class State : uint8_t { kPlanned, kWaiting, kRunning, kPaused, kEnding, kDone };

  JobId id{};
  JobSpec spec;
  Kind* kind = nullptr;
  State state = State::kPlanned;
  // Of a part: the job that it belongs to, and that or the part that it was split from.
  Job* host = nullptr;
  JobId source{};
  std::list<std::string> names;  // What `spec.name` has pointed to.

  // How it would start now, or how it did.
  Estimate estimate;
  int threads = 1;
  std::optional<Seconds> urgency;  // Set while it is ranked among those that wait.

  // What its earlier attempts taught.
  JobRecord at_least;
  int evictions = 0;
  int deaths = 0;
  int threads_seen = 1;           // At work together when it died, whatever its command said.
  int thread_cap = 0;             // Zero if it has none.
  bool alone = false;             // Nothing may start beside it.
  bool never_paused = false;      // A pause may have made it fail, or stalls another.
  bool awaits_strangers = false;  // It had better not start until they have made room.
  bool too_large = false;         // For the memory, so it is spilled in good time.
  std::string move_trouble;       // Why its memory cannot go to disk, once that is known.

  std::unique_ptr<Attempt> attempt;

  bool paused() const { return state == State::kPaused; }
  bool ending() const { return state == State::kEnding; }
  bool restartable() const { return spec.traits.is_restartable() && !spec.runs_once; }
  bool may_rerun() const { return !spec.pinned && !spec.runs_once; }
  const JobRecord* learned() const {
    return spec.known && !spec.known->lower_bound ? &*spec.known : nullptr;
  }
  bool CanMove(const Situation& now) const;
  Job& whole() { return host != nullptr ? *host : *this; }
  const Job& whole() const { return host != nullptr ? *host : *this; }
  // The job under whose name and id the user hears of it.
  const Job& shown() const { return whole().spec.shows_parts ? *this : whole(); }

  // The rest need an attempt.
  // Takes in the sample that `now` is of. `speed` is the share of a core that each runnable thread
  // got.
  void Update(const Situation& now, const Usage& usage, double speed);
  JobRecord Seen() const;
  Bytes YetToGrow() const;
  // It takes no more memory until it is admitted again: it is parked, or a part that was paused
  // before it had grown.
  bool IsSetAside(const Tuning& tuning) const;
  bool CanSignal() const;
  bool CanEnd() const;
  bool CanPause() const { return CanSignal() && !never_paused; }
  bool CanEvict() const;
  // Its large processes, largest first, leaving out those that only wait for one of the others.
  std::vector<const ProcessUsage*> Workers(const Tuning& tuning) const;
};

// The moment that every decision is made on.
struct Situation {
  Tuning tuning;
  double cores = 1;
  int max_jobs = 1;
  std::vector<Quota> pools;  // By PoolId; empty where a pool has no memory limit.

  Seconds now{};
  Seconds since_last{};  // Since the sample before.
  Seconds lag{};         // From when a sample was due until it was complete, lately.
  Room room;
  std::vector<Job*> running;             // Those with an attempt, oldest first.
  int waiting = 0;                       // Jobs, as of the last ranking.
  Claim others;                          // The other instances, taken together.
  std::optional<Seconds> waiting_since;  // Since when we have held a job back.
  Seconds head_start{};    // That job's urgency. It counts as having waited that much longer.
  Seconds work_done{};     // By all attempts so far.
  Seconds work_lost{};     // By those that did not count.
  Seconds pressed_for{};   // How long the leader has lacked room.
  bool is_ending = false;  // The build has been told to stop.
  bool moves_work = true;  // Parking is allowed, and did not fail when it was last tried.
};

}  // namespace headroom
