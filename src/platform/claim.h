#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

// What one or more instances of us have under the limit that we share. Moments are on our own
// monotonic clock.
struct Claim {
  Bytes used;
  Bytes yet_to_grow;
  int working = 0;
  double busy = 0;
  std::optional<Seconds> oldest_start;   // Among the working jobs.
  std::optional<Seconds> waiting_since;  // Of the job that has been held back longest.
  Bytes waiting_size;
  bool wants_alone = false;
  bool running_alone = false;
  std::optional<double> victim_cost;  // Of the cheapest way to make room.
  bool evicting = false;              // Or parking.
  Bytes wanted;                       // By the job that is first in line among all instances.

  // Makes this the claim of both together.
  void Add(const Claim& other);
  // Whether a job has started or ended, or has begun or ceased to wait.
  bool ChangesTurnsSince(const Claim& before) const {
    return working != before.working ||
           waiting_since.has_value() != before.waiting_since.has_value();
  }
  bool operator==(const Claim&) const = default;
};

}  // namespace headroom
