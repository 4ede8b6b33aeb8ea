#include "governor/gauge.h"

#include <algorithm>
#include <cmath>

namespace headroom {
namespace {

constexpr Seconds kThrashWindow = 750ms;
// Thrashing holds PSI at 70% or more; copying files through a small cache reaches 27%.
constexpr double kThrashingStallShare = 0.6;
constexpr double kThrashingRefaultsPerSecond = 5000;
// Reading files again refaults too, but only running from evicted code faults this often.
constexpr double kThrashingMajorFaultsPerSecond = 200;
// A slow disk keeps all of those rates low. Less of each will do when both are seen together.
constexpr double kCrawlingStallShare = 0.25;
constexpr double kCrawlingMajorFaultsPerSecond = 80;
// What thrashing taught is forgotten slowly, in case a stranger caused it.
constexpr Seconds kLessonHalfLife = 120s;

}  // namespace

Bytes Gauge::ReserveUnder(Bytes limit, bool group_kill) {
  const Bytes reserve = std::min({24_MiB + limit / 32, limit / 6, 1_GiB});
  return reserve * (group_kill ? 1.75 : 1);
}

Room Gauge::Read(Seconds now, const Supply& supply, Bytes used, Bytes budget) {
  WatchForThrashing(now, supply, used);
  // Whatever was held without a kill does fit.
  hidden_limit_ = std::max(hidden_limit_, used);

  Room room{.free = budget - used,
            .margin = budget - used,
            .headroom = supply.headroom,
            .reserve = ReserveUnder(supply.limit, supply.group_kill),
            .group_kill = supply.group_kill,
            .thrashing = thrashing_};
  const auto heed = [&room](Bytes headroom, Bytes reserve) {
    room.free = std::min(room.free, headroom - reserve);
    room.margin = std::min(room.margin, headroom - reserve / 2);
  };
  heed(supply.headroom - extra_reserve_, room.reserve);
  heed(hidden_limit_ - used, ReserveUnder(hidden_limit_, /*group_kill=*/true));
  heed(thrash_ceiling_ - used, Bytes());
  room.capacity = room.free + used;
  if (thrashing_ && !supply.can_swap && supply.headroom < supply.limit / 3) {
    // Stock Ninja lets a slow job finish. Further from the limit it may only be reading its input.
    room.stuck_below = supply.headroom < room.reserve * 1.5 ? 1.0 / 8 : 1.0 / 30;
  }
  return room;
}

void Gauge::WatchForThrashing(Seconds now, const Supply& supply, Bytes used) {
  const Seconds span = now - window_start_.value_or(now);
  if (window_start_ && span < kThrashWindow) return;
  const Supply before = at_window_start_;
  window_start_ = now;
  at_window_start_ = supply;
  if (span <= 0s) return;

  const auto per_second = [&](uint64_t Supply::*counter) {
    return (static_cast<double>(supply.*counter) - static_cast<double>(before.*counter)) /
           span.count();
  };
  const double stall_share = supply.stalled_is_ours ? (supply.stalled - before.stalled) / span : 0;
  const bool stalling = stall_share > kThrashingStallShare;
  const bool crawling = stall_share > kCrawlingStallShare &&
                        per_second(&Supply::major_faults) > kCrawlingMajorFaultsPerSecond;
  const bool refaulting = per_second(&Supply::refaults) > kThrashingRefaultsPerSecond &&
                          per_second(&Supply::major_faults) > kThrashingMajorFaultsPerSecond;
  const bool near_limit = std::max(supply.headroom, before.headroom) < supply.limit / 3;
  const bool far_from_limit = std::min(supply.headroom, before.headroom) >= supply.limit / 3;
  thrashing_ =
      near_limit ? stalling || refaulting || crawling : far_from_limit && stalling && used > 32_MiB;

  if (!thrashing_) {
    const double kept = std::exp2(-(span / kLessonHalfLife));
    extra_reserve_ = extra_reserve_ * kept;
    thrash_ceiling_ = std::min(thrash_ceiling_ * (1 / std::max(kept, 0.5)), Bytes::Unlimited());
  } else if (near_limit) {
    // The jobs' code needs more cache than there is: make them give some memory back.
    extra_reserve_ = std::max(extra_reserve_, std::max(supply.headroom, Bytes()));
  } else {
    thrash_ceiling_ = std::min(thrash_ceiling_, used * 0.8);
  }
}

void Gauge::NoteHiddenLimit(Bytes used) { hidden_limit_ = std::min(hidden_limit_, used); }

std::optional<Bytes> Gauge::hidden_limit() const {
  return hidden_limit_ < Bytes::Unlimited() ? std::optional(hidden_limit_) : std::nullopt;
}

}  // namespace headroom
