#pragma once

#include <string>

#include "base/bytes.h"

namespace headroom {

// How much of a job's memory is on disk.
struct MoveProgress {
  bool busy = false;  // With an order.
  Bytes parked;
  Bytes spilled;
  Bytes moved;  // To disk, in all.
  // Why the last order fell short, as a clause, if asking again would not help.
  std::string trouble;
  bool has_killed = false;  // A process, for that reason.
  std::string folder;
};

}  // namespace headroom
