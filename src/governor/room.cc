#include "governor/room.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace headroom {
namespace {

constexpr std::string_view kHiddenLimit = "a hidden limit, judged from a kill";

}  // namespace

Bytes ReserveUnder(const Tuning& tuning, Bytes limit, bool group_kill) {
  return std::min({tuning.reserve_base + limit * tuning.reserve_share,
                   limit * tuning.largest_reserve_share, tuning.largest_reserve}) *
         (group_kill ? tuning.group_kill_reserve : 1);
}

Bytes LimitFor(const Tuning& tuning, Bytes held, bool group_kill) {
  Bytes limit = held;
  while (limit - ReserveUnder(tuning, limit, group_kill) < held) {
    limit = held + ReserveUnder(tuning, limit, group_kill) + 1_KiB;
  }
  return limit;
}

Bytes RoomTracker::TrackStrangers(Seconds now, const Supply& supply, Bytes in_jobs) {
  leaving_ = leaving_ * std::exp2(-((now - now_) / tuning_.exit_echo)) +
             std::max(in_jobs_ - in_jobs, Bytes());
  in_jobs_ = in_jobs;
  const Bytes unexplained = std::max(supply.limit - supply.headroom - in_jobs, Bytes());
  const Bytes moved = supply.limit * tuning_.stranger_move_share;
  const bool is_first = !strangers_;
  strangers_ = std::clamp(strangers_.value_or(unexplained), unexplained - leaving_, unexplained);
  if (is_first || *strangers_ > strangers_level_ + moved ||
      *strangers_ < strangers_level_ - moved) {
    strangers_level_ = *strangers_;
    strangers_moved_at_ = now;
  }
  return *strangers_;
}

Bytes RoomTracker::StrangersAfter(Bytes peak) {
  leaving_ = std::max(leaving_ - peak, Bytes());
  return TrackStrangers(now_, supply_, in_jobs_);
}

// What the fuse has revealed is put in the place of the limit that we see.
void RoomTracker::HeedFuse(Seconds now, Bytes used, Supply& supply) {
  if (supply.fuse_has_blown && supply.headroom > supply.limit * tuning_.low_share) {
    fuse_limit_ = std::max(used, Usage::kLarge);
    fuse_blew_at_ = now;
  }
  // A stranger may have caused it, so the limit is tested again, with a new fuse to take the blow.
  if (supply.fuse > Bytes() && now - fuse_blew_at_ > tuning_.lesson_lifetime) {
    const double rise = std::exp2(std::min((now - now_) / tuning_.lesson_lifetime, 1.0));
    fuse_limit_ = std::min(fuse_limit_ * rise, Bytes::Unlimited());
  }
  if (fuse_limit_ == Bytes::Unlimited() || fuse_limit_ - used >= supply.headroom) return;
  supply.limit = fuse_limit_;
  supply.headroom = fuse_limit_ - used;
  supply.limit_source = kHiddenLimit;
  supply.is_machine = false;
  supply.in_tmpfs = {};
}

Room RoomTracker::Read(Seconds now, Supply supply, Bytes used) {
  HeedFuse(now, used, supply);
  TrackStrangers(now, supply, used);
  const Seconds elapsed = now - std::exchange(now_, now);
  supply_ = supply;
  WatchForThrashing(used);
  if (used == Bytes()) overhead_ = supply.own_use.value_or(Bytes());
  recent_use_ = std::max(used, recent_use_ * std::exp2(-(elapsed / tuning_.shortage_echo)));
  // Whatever was held without a kill does fit. And since the kill may not have been our doing, the
  // limit is let rise again after a while.
  hidden_limit_ = std::max(hidden_limit_, used);
  if (learned_at_ && now - *learned_at_ > lesson_lifetime_) {
    const double rise = std::exp2(std::min(elapsed / lesson_lifetime_, 1.0));
    hidden_limit_ = std::min(hidden_limit_ * rise, Bytes::Unlimited());
  }

  const Bytes budget_left = supply.budget + supply.outside_budget - used;
  const Bytes kernel = supply.is_machine ? Usage::kLarge : Bytes();  // It counts as a stranger.
  Room room{.free = budget_left,
            .margin = budget_left,
            .headroom = supply.headroom,
            .reserve = ReserveUnder(tuning_, supply.limit, supply.group_kill),
            .limit = supply.limit,
            .ceiling = std::min(supply.limit - strangers_.value_or(Bytes()), hidden_limit_),
            .below_ceiling = std::min(supply.headroom, hidden_limit_ - used),
            .crowd = std::max(Usage::kLarge, supply.limit * tuning_.crowding_share) + kernel,
            .strangers = strangers_.value_or(Bytes()),
            .strangers_still_for = now - strangers_moved_at_,
            .is_machine = supply.is_machine,
            .group_kill = supply.group_kill,
            .may_move = supply.may_move,
            .thrashing = thrashing_};
  room.is_low = room.is_short() || supply.headroom < supply.limit * tuning_.low_share;
  const auto heed = [&room](Bytes headroom, Bytes reserve) {
    room.free = std::min(room.free, headroom - reserve);
    room.margin = std::min(room.margin, headroom - reserve / 2);
  };
  heed(supply.headroom - extra_reserve_, room.reserve);
  heed(hidden_limit_ - used, ReserveUnder(tuning_, hidden_limit_, /*group_kill=*/true));
  heed(thrash_ceiling_ - used, Bytes());
  room.capacity = room.free + used;
  if (thrashing_ && !supply.can_swap && supply.headroom < supply.limit * tuning_.near_limit_share) {
    // Further from the limit, a job that faults may only be reading its input.
    room.stuck_below = tuning_.stuck_core_share / (room.headroom < room.reserve * 1.5 ? 1 : 4);
  }
  return room;
}

void RoomTracker::ExcuseFaults() {
  window_start_.reset();
  thrashing_ = false;
}

void RoomTracker::WatchForThrashing(Bytes used) {
  const Seconds span = now_ - window_start_.value_or(now_);
  if (window_start_ && span < tuning_.thrash_window) return;
  const Supply before = std::exchange(at_window_start_, supply_);
  window_start_ = now_;
  if (span <= 0s) return;

  const auto per_second = [&](uint64_t Supply::*counter) {
    return (static_cast<double>(supply_.*counter) - static_cast<double>(before.*counter)) /
           span.count();
  };
  const double stall = supply_.stalled_is_ours ? (supply_.stalled - before.stalled) / span : 0;
  const double faults = per_second(&Supply::major_faults);
  const bool stalling = stall > tuning_.thrash_stall_share;
  const bool crawling = std::min(stall / tuning_.thrash_stall_share,
                                 faults / tuning_.thrash_major_faults) > tuning_.slow_disk_share;
  const bool refaulting = per_second(&Supply::refaults) > tuning_.thrash_refaults &&
                          faults > tuning_.thrash_major_faults;
  const Bytes near = supply_.limit * tuning_.near_limit_share;
  const bool near_limit = std::max(supply_.headroom, before.headroom) < near;
  const bool far_from_limit = std::min(supply_.headroom, before.headroom) >= near;
  thrashing_ = near_limit ? stalling || refaulting || crawling
                          : far_from_limit && stalling && used > Usage::kLarge;

  if (!thrashing_) {
    const double kept = std::exp2(-(span / tuning_.lesson_lifetime));
    extra_reserve_ = extra_reserve_ * kept;
    thrash_ceiling_ = std::min(thrash_ceiling_ * (1 / std::max(kept, 0.5)), Bytes::Unlimited());
  } else if (near_limit) {
    // The jobs' code needs more cache than there is: make them give some memory back.
    extra_reserve_ = std::max(extra_reserve_, supply_.headroom);
  } else {
    thrash_ceiling_ = std::min(thrash_ceiling_, used * tuning_.hidden_limit_step);
  }
}

void RoomTracker::LearnFromKill(Seconds started, Bytes peak, bool by_kernel) {
  // Jobs that were already running fell to the same shortage, and teach nothing new.
  if (learned_at_ > started) return;
  Bytes limit = std::max(recent_use_, peak);
  if (hidden_limit_ < supply_.limit) {
    limit = std::max(limit, hidden_limit_ * tuning_.hidden_limit_step);
  } else if (by_kernel) {
    // The cgroup's high-water mark saw the moment of the kill, which our samples may have missed.
    const Bytes reached = supply_.own_peak.value_or(limit + overhead_);
    if (reached > supply_.limit * tuning_.hidden_limit_step) return;
    limit = std::max(limit, reached - overhead_);
  }
  hidden_limit_ = std::min(hidden_limit_, limit);
  learned_at_ = now_;
  lesson_lifetime_ *= 2;
}

MemoryLimit RoomTracker::Limit() const {
  if (hidden_limit_ < supply_.limit) {
    return {.bytes = hidden_limit_.count(), .source = std::string(kHiddenLimit)};
  }
  if (supply_.limit == Bytes::Unlimited()) return {};
  return {supply_.limit.count(), std::string(supply_.limit_source), supply_.is_machine};
}

}  // namespace headroom
