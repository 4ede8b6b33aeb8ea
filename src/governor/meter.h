// Follows one attempt from sample to sample: how large it is, how fast it grows, and whether it is
// getting anywhere.
#pragma once

#include "governor/machine.h"
#include "governor/tuning.h"
#include "sizes/job_record.h"

namespace headroom {

struct Job;
struct Snapshot;

struct Reading {
  Usage usage;
  Bytes peak;           // With what it has on disk, and with its parts.
  Bytes growth;         // A second, lately, if it had its cores to itself. A pause leaves it as is.
  double busy = 1;      // Cores that it wants, lately.
  bool working = true;  // Waiting for it is sure to lead somewhere.
  bool served = false;  // Its work is done outside it, so pausing or ending it frees nothing.
  // Its pause has taken hold. One that was already exiting cannot be stopped.
  bool has_stopped = false;

  Seconds paused_for{};  // In all. The other clocks stop meanwhile.
  Seconds work{};        // It runs slower while jobs outnumber the cores.
  Seconds still_for{};   // Since its peak last rose.
  Seconds idle_for{};    // Since it last grew or computed.
  Seconds stuck_for{};   // In a stall at the limit or on its file, computing next to nothing.

  // Pausing anything slower gains nothing.
  bool is_growing() const { return growth > 1_MiB; }
  bool OnlyWaits(const Tuning& tuning) const { return busy < tuning.waiting_core_share; }
};

class Meter {
 public:
  Meter() = default;
  explicit Meter(Reading first) : reading_(std::move(first)) {}

  // `job` is the one that this meter belongs to.
  void Update(const Snapshot& now, const Job& job, const Usage& usage);
  // Some of its processes have become a part. What remains has reached at most `peak`.
  void Split(Bytes peak);
  void ExpectWork() { reading_.idle_for = 0s; }
  void BeginTurn() { reading_.still_for = 0s; }
  // The command has ended, `unsampled` after the last sample, and these are its final figures.
  void Close(Bytes peak, Bytes moved, Seconds unsampled);

  const Reading& reading() const { return reading_; }
  JobRecord Record() const;

 private:
  void FollowPace(const Snapshot& now, const Job& job, Bytes gained, Seconds elapsed);

  Reading reading_;
  CurveTracer tracer_;
};

}  // namespace headroom
