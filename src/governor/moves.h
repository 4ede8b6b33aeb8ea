// Keeps track of the orders to park and to spill one attempt, and of what comes of them.
#pragma once

#include <optional>
#include <utility>

#include "governor/machine.h"
#include "governor/tuning.h"

namespace headroom {

class Moves {
 public:
  enum class News : uint8_t { kNone, kMoved, kRefused };

  void Order(Action action, Bytes size, const MoveProgress& so_far);
  // Says how an order to park or spill has turned out, once it has. It may also move nothing with
  // no reason given, since the memory is shared or the job is inside vfork: that is no news.
  News Follow(Seconds time, const MoveProgress& so_far, const Tuning& tuning);

  // Whether it has been brought back since the last call.
  bool TakeReturn() { return std::exchange(has_returned_, false); }

  std::optional<Action> under_way() const { return order_; }
  Bytes YetToPark(const MoveProgress& so_far) const;
  bool MayAskAt(Seconds time) const { return time >= next_try_; }
  bool KeepFailing(const Tuning& tuning) const { return failures_ >= tuning.tries; }
  bool has_parked() const { return has_parked_; }
  bool has_spilled() const { return has_spilled_; }

 private:
  std::optional<Action> order_;
  Bytes ordered_;
  Bytes moved_before_;
  int failures_ = 0;  // In a row.
  Seconds next_try_{};
  bool has_returned_ = false;
  bool has_parked_ = false;
  bool has_spilled_ = false;
};

}  // namespace headroom
