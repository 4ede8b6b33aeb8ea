#include "governor/meter.h"

#include <algorithm>
#include <cmath>

#include "governor/job.h"

namespace headroom {
namespace {

// The weight of a new sample in an average that forgets over `memory`.
double Freshness(Seconds elapsed, Seconds memory) { return 1 - std::exp(-(elapsed / memory)); }

// Edges never wait for each other, but the parts of one job may. Such a part keeps its turn only
// for about as long as it would take to give the memory to another.
Seconds IdleAfter(const Tuning& tuning, const Job& job) {
  if (job.host == nullptr || job.spec.traits.is_toolchain()) return tuning.idle_after;
  return std::min<Seconds>(tuning.part_idle_after + 1s * (job.size() / tuning.usual_swap),
                           tuning.idle_after);
}

}  // namespace

void Meter::Update(const Snapshot& now, const Job& job, const Usage& usage) {
  const Tuning& tuning = now.tuning;
  const Attempt& run = *job.attempt;
  Reading& seen = reading_;
  const Seconds elapsed = std::min(now.since_last, now.time - run.started);
  const Usage before = std::exchange(seen.usage, usage);
  const Venue venue = job.spec.traits.venue;
  // A farm's client is a job like any other while it preprocesses, or compiles by itself.
  if (venue == Venue::kRemote) seen.served = !job.paused() && usage.size < tuning.noticeable;
  seen.served &= seen.peak < tuning.largest_client && !usage.has_outsiders;
  // Pages that are on their way to or from the disk may be counted on both sides.
  const Bytes whole =
      job.is_parked() ? seen.peak : usage.size + usage.moves.spilled + run.parts.size;
  const bool rose = whole > seen.peak + std::min(seen.peak / 1024, 256_KiB);
  seen.peak = usage.hosts_ninja ? Bytes() : std::max(seen.peak, whole);
  if (!usage.alive) {
    seen.working = false;
    seen.growth = Bytes();
    seen.busy = 0;
    return;
  }
  seen.has_stopped = job.paused() && (seen.has_stopped || usage.any_stopped);
  if (job.paused()) seen.paused_for += elapsed;
  if (job.paused() || elapsed <= 0s) return;

  FollowPace(now, job, usage.size - before.size, elapsed);
  seen.work += elapsed * now.speed;
  tracer_.Add(seen.work, whole);
  seen.still_for = rose ? 0s : seen.still_for + elapsed;

  // A loop that polls for a file computes now and then, so effort only winds the clock back.
  const Seconds effort =
      usage.in_io + usage.runnable > 0 ? 4 * elapsed : 10 * (usage.cpu - before.cpu);
  const Seconds idle_after = IdleAfter(tuning, job);
  seen.idle_for = rose || run.parts.working > 0
                      ? 0s
                      : std::clamp<Seconds>(seen.idle_for + elapsed - effort, 0s, 2 * idle_after);
  seen.working = !usage.hosts_ninja && seen.idle_for < idle_after;
  if (job.is_divided_whole()) {
    seen.working = run.parts.working > 0 || (seen.working && !seen.OnlyWaits(tuning));
  }

  const Seconds computed = usage.user_cpu - before.user_cpu;
  Seconds wasted = now.room.stuck_below > 0 ? elapsed - computed / now.room.stuck_below : -elapsed;
  if (run.moves.has_spilled()) {
    wasted = (usage.in_io > 0 ? elapsed : 0s) - computed / tuning.spill_core_share;
  }
  seen.stuck_for = std::max<Seconds>(seen.stuck_for + wasted, 0s);
}

void Meter::FollowPace(const Snapshot& now, const Job& job, Bytes gained, Seconds elapsed) {
  const Tuning& tuning = now.tuning;
  Reading& seen = reading_;
  const Usage& usage = seen.usage;
  const Bytes rate =
      std::min(std::max(gained, Bytes()) * (1s / std::max(elapsed, 2 * tuning.fastest_sample)),
               tuning.sprint_per_core * (2 * std::max(usage.runnable, 1))) *
      (1 / now.speed);
  // Growth is believed at once and forgotten slowly, since a surprise costs more than caution.
  seen.growth =
      std::max(rate, seen.growth + (rate - seen.growth) * Freshness(elapsed, tuning.smoothing));

  // A compiler that is being read from disk will want its core in a moment. Lending that core to
  // another job is safe only if sizes are known.
  const bool keeps_core = usage.in_io > 0 && job.estimate.basis == Basis::kFirstGuess;
  const int runnable = std::max(usage.runnable, keeps_core ? 1 : 0);
  const Seconds memory = std::clamp(seen.work / 4, 2 * tuning.fastest_sample, 2 * tuning.smoothing);
  seen.busy += (runnable - seen.busy) * Freshness(elapsed, memory);
}

void Meter::Split(Bytes peak) {
  reading_.growth = Bytes();
  reading_.peak = std::min(reading_.peak, peak);
}

void Meter::Close(Bytes peak, Bytes moved, Seconds unsampled) {
  reading_.peak = std::max(reading_.peak, peak);
  reading_.usage.moves.moved = moved;
  if (reading_.usage.alive) tracer_.Add(reading_.work += unsampled, reading_.usage.size);
}

JobRecord Meter::Record() const {
  const Bytes peak = reading_.peak;
  return {.peak = peak,
          .duration = reading_.work,
          .mean_share = peak > Bytes() ? std::min(tracer_.Mean() / peak, 1.0) : 0,
          .curve = tracer_.curve()};
}

}  // namespace headroom
