#include "governor/job.h"

#include <algorithm>
#include <cmath>

namespace headroom {
namespace {

// The weight of a new sample in an average that forgets over `memory`.
double Freshness(Seconds elapsed, Seconds memory) { return 1 - std::exp(-(elapsed / memory)); }

}  // namespace

void Attempt::Update(const Usage& now, Bytes shared, Seconds elapsed, double speed,
                     double stuck_below) {
  const Usage before = usage;
  const Bytes gained = now.size + shared - size;
  usage = now;
  size += gained;
  const bool rose = size > peak + std::min(peak / 1024, 256_KiB);
  peak = now.hosts_ninja ? Bytes() : std::max(peak, size);
  if (paused) {
    paused_for += elapsed;
    return;
  }
  if (elapsed <= 0s) return;

  // Growth is believed at once and forgotten slowly, since a surprise costs more than caution.
  const Bytes rate = std::max(gained, Bytes()) * (1s / std::max<Seconds>(elapsed, 10ms));
  growth = std::max(rate, growth + (rate - growth) * Freshness(elapsed, 150ms));
  // A server's compiler is invisible to us, but it is surely on a core.
  const bool served = shared > 32_MiB;
  // A cold compiler will want its core in a moment. Lending it is safe only if sizes are known.
  const bool loading = now.in_io && estimate.basis == Basis::kPrior;
  const int runnable = std::max(now.runnable, served || loading ? 1 : 0);
  busy += (runnable - busy) * Freshness(elapsed, std::clamp<Seconds>(work / 4, 10ms, 300ms));

  work += elapsed * speed;
  byte_seconds += static_cast<double>(size.count()) * (elapsed * speed).count();
  parole = std::max<Seconds>(parole - elapsed, 0s);
  still_for = rose ? 0s : still_for + elapsed;
  // A loop that polls for a file computes now and then, so effort only winds the clock back.
  const Seconds effort = now.in_io || runnable > 0 ? 4 * elapsed : 10 * (now.cpu - before.cpu);
  idle_for = rose ? 0s : std::clamp<Seconds>(idle_for + elapsed - effort, 0s, 2 * kIdleAfter);
  const Seconds wasted =
      stuck_below > 0 ? elapsed - (now.user_cpu - before.user_cpu) / stuck_below : -elapsed;
  stuck_for = std::max<Seconds>(stuck_for + wasted, 0s);
}

Footprint Attempt::footprint() const {
  const double area = static_cast<double>(peak.count()) * work.count();
  return {.peak = peak,
          .duration = work,
          .mean_share = area > 0 ? std::min(byte_seconds / area, 1.0) : 0,
          .threads = threads};
}

Bytes Attempt::yet_to_grow() const {
  const bool expected_to = estimate.basis == Basis::kDeclared ? !usage.hosts_ninja : working();
  return expected_to && !ending ? std::max(estimate.peak - size, Bytes()) : Bytes();
}

bool Attempt::holds_its_memory() const {
  // A client this large has fallen back to compiling in its own tree.
  return !usage.hosts_ninja && (facts->traits.venue == Venue::kOwnTree || usage.size > 96_MiB);
}

bool Attempt::can_pause() const { return !facts->pinned && !ending && holds_its_memory(); }

bool Attempt::can_evict() const {
  return can_pause() && !alone && !facts->generator && facts->traits.role != Role::kNestedBuild;
}

bool Attempt::is_repeatable() const {
  const CommandTraits& traits = facts->traits;
  return !traits.has_other_steps && (traits.role == Role::kCompile || traits.role == Role::kLink ||
                                     traits.role == Role::kArchive);
}

}  // namespace headroom
