#include "governor/moves.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace headroom {

void Moves::Order(Action action, Bytes size, const MoveProgress& so_far) {
  order_ = action;
  has_returned_ |= action == Action::kBringBack;
  ordered_ = size;
  moved_before_ = so_far.moved;
}

Moves::News Moves::Follow(Seconds time, const MoveProgress& so_far, const Tuning& tuning) {
  has_parked_ |= so_far.parked > Bytes();
  has_spilled_ |= so_far.spilled > Bytes();
  if (so_far.busy || !order_ || std::exchange(order_, std::nullopt) == Action::kBringBack) {
    return News::kNone;
  }
  if (so_far.moved > moved_before_) {
    failures_ = 0;
    return News::kMoved;
  }
  next_try_ = time + tuning.reaction_time * std::exp2(std::min(failures_++, 2 * tuning.tries));
  return so_far.trouble.empty() ? News::kNone : News::kRefused;
}

Bytes Moves::YetToPark(const MoveProgress& so_far) const {
  if (order_ != Action::kPark) return {};
  return std::max(ordered_ - (so_far.moved - moved_before_), 1_KiB);
}

}  // namespace headroom
