// The moment that admission and relief decide on.
#pragma once

#include <optional>
#include <vector>

#include "governor/gauge.h"
#include "governor/job.h"
#include "platform/ledger.h"

namespace headroom {

// When room is being kept for a job that waits. That moment is never put off, or a stream of small
// jobs that each overrun a little could starve it.
struct Promise {
  EdgeId edge = kNone<EdgeId>;
  Seconds due{};
};

struct Snapshot {
  Seconds now{};
  Seconds since_last{};  // Since the sample before.
  double cores = 1;
  Room room;
  std::vector<Attempt> running;          // Oldest first.
  Claim others;                          // The other instances, taken together.
  std::optional<Seconds> waiting_since;  // Since when we have held a job back.
  Promise promise;
  Seconds work_done{};       // By all attempts so far.
  Seconds work_lost{};       // By those that did not count.
  Seconds pressed_for{};     // How long the margin has been used up.
  Seconds lost_to_pauses{};  // Summed over jobs, lately, and since the last eviction.
};

}  // namespace headroom
