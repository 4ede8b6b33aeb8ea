// A job from offer to verdict, and the snapshot that every decision is made on.
//
//   kPlanned -> kWaiting -> kRunning <-> kPaused (and perhaps parked)
//                  ^           |            |
//                  +------- kEnding <-------+      and from kRunning or kEnding to kDone
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "governor/ladder.h"
#include "governor/moves.h"
#include "governor/room.h"
#include "governor/witness.h"
#include "toolchain/command.h"

namespace headroom {

// The most that may be done to a job. Each allows all that those before it do.
enum class Handling : uint8_t {
  kHandsOff,
  kPause,  // And park, but never end or run again.
  kRerun,  // If it dies, or is hopeless.
  kEvict,  // To make room for another.
};

// What the client knows of a job before it runs.
struct JobSpec {
  std::string_view name;  // Must last as long as the governor.
  CommandTraits traits;
  Handling handling = Handling::kEvict;
  bool shows_parts = false;  // Its parts are reported and learned as jobs, and it is not.
  PoolId pool = kNone<PoolId>;
  Bytes declared;
  std::optional<JobRecord> known;  // From an earlier build.
  Bytes source_size;               // Zero if unknown.
  Seconds holds_up{};              // The longest chain of work that waits for it.
};

// Where an estimate comes from, best first.
enum class Basis : uint8_t { kDeclared, kLearned, kSiblings, kFirstGuess };

struct Estimate {
  Bytes peak;          // Typical: half of all jobs may outgrow a guess.
  Seconds duration{};  // Zero if unknown.
  Curve curve{};
  double cores = 1;  // How many it keeps busy.
  Basis basis = Basis::kFirstGuess;

  // These change as a job runs.
  double place = 0;    // How far along the curve it has come.
  Bytes ahead = peak;  // The most that it is still expected to hold.
  Seconds renew_at{};  // By the job's own clock.

  Seconds time_left() const { return duration * (1 - place); }
  bool is_guess() const { return basis >= Basis::kSiblings; }
};

// A job's parts at the last sample, added up.
struct Parts {
  int count = 0;
  int working = 0;
  int large = 0;  // Leaving out those that have large parts of their own.
  Bytes size;     // In memory and on disk.
};

// One run of a job's command.
struct Attempt {
  Seconds started{};
  Seconds waited{};  // For memory, before that.
  Seconds place{};   // In the line for memory: when it started, or last gave up its turn.
  int turns_given_up = 0;
  bool narrowed = false;  // It is held to fewer threads than it would use.
  Bytes part_size;        // A process of this size is a part of it. Zero unless it is divided.
  Parts parts;
  Meter meter;
  Moves moves;
  Witness witness;

  Verdict verdict;
  // When it was last told to end, and how.
  Seconds ended_at{};
  Action ended_by{};
};

class Kind;
struct Snapshot;

struct Job {
  enum class State : uint8_t { kPlanned, kWaiting, kRunning, kPaused, kEnding, kDone };

  JobId id{};
  JobSpec spec;
  Kind* kind = nullptr;
  State state = State::kPlanned;
  RunPlan plan;
  Estimate estimate;  // How it would start now, or how it is doing.
  int threads = 1;
  std::string move_trouble;  // Why its memory cannot go to disk, once that is known.
  std::unique_ptr<Attempt> attempt;

  // Of a part: the job that it belongs to, and that or the part that it was split from.
  const Job* host = nullptr;
  JobId source{};

  bool paused() const { return state == State::kPaused; }
  bool ending() const { return state == State::kEnding; }
  bool may_rerun() const { return spec.handling >= Handling::kRerun; }
  bool restartable() const { return spec.traits.is_restartable() && may_rerun(); }
  const JobRecord* learned() const {
    return spec.known && !spec.known->lower_bound ? &*spec.known : nullptr;
  }
  const Job& whole() const { return host != nullptr ? *host : *this; }
  // The job under whose name and id the user hears of it.
  const Job& shown() const { return whole().spec.shows_parts ? *this : whole(); }
  bool CanMove(const Snapshot& now) const;

  // The rest need an attempt.
  const Reading& seen() const { return attempt->meter.reading(); }
  const Clues& clues() const { return attempt->witness.clues(); }
  Bytes size() const { return seen().usage.size; }
  Bytes parked() const { return seen().usage.moves.parked; }
  std::optional<Action> move() const { return attempt->moves.under_way(); }
  bool is_parked() const { return parked() > Bytes() || (move() && move() != Action::kSpill); }
  bool is_divided() const { return attempt->part_size > Bytes(); }
  bool is_divided_whole() const { return is_divided() && host == nullptr; }
  // It takes no more memory until it is admitted again: it is parked, or a part that was paused
  // before it had grown.
  bool is_set_aside() const;
  Handling handling() const;  // As things stand.
  bool can_pause() const { return handling() >= Handling::kPause && !plan.never_paused; }
  Bytes YetToGrow() const;
};

struct Snapshot {
  Tuning tuning;
  double cores = 1;
  int max_jobs = 1;
  std::vector<Quota> pools;  // By PoolId; empty where a pool has no memory limit.

  Seconds time{};
  Seconds since_last{};  // Since the sample before.
  Seconds lag{};         // From when a sample was due until it was complete, lately.
  double speed = 1;      // The share of a core that each runnable thread gets.
  Room room;
  std::vector<const Job*> running;  // Those with an attempt, oldest first.
  Claim others;                     // The other instances, taken together.
  Seconds pressed_for{};            // How long the first in line has lacked room.
  double disk_load = 0;             // The share of the time spent on moves, lately.
  bool is_ending = false;           // The build has been told to stop.
  bool moves_work = true;           // Parking is allowed, and did not fail when it was last tried.

  // Whether other instances claim enough of the memory to be a reason to wait.
  bool is_contested() const {
    return others.used + others.yet_to_grow + others.waiting_size >
           room.capacity * tuning.contested_share;
  }
};

}  // namespace headroom
