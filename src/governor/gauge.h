// Turns what the system reports into the room that jobs may plan on.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

// What the system reports about the tightest limit.
struct Supply {
  Bytes headroom = Bytes::Unlimited();
  Bytes limit = Bytes::Unlimited();
  bool can_swap = false;
  bool group_kill = false;  // One kernel kill would end the whole build.

  // Running totals; zero where they cannot be read.
  Seconds stalled{};
  bool stalled_is_ours = false;  // It does not count strangers under other limits.
  uint64_t refaults = 0;
  uint64_t major_faults = 0;
};

struct Room {
  Bytes capacity;  // What all jobs may hold together.
  Bytes free;      // What is left of that.
  Bytes margin;    // How far they are from where one must be evicted. At least `free`.
  Bytes headroom;  // How far they are from where the kernel acts.
  Bytes reserve;
  bool group_kill = false;
  bool thrashing = false;
  // While thrashing at a real limit with no swap to help: the share of a core below which a job
  // is stuck. Otherwise zero.
  double stuck_below = 0;

  bool is_short() const { return thrashing || headroom < reserve * 2; }
};

class Gauge {
 public:
  // `used` is held by the jobs that share the user's `budget`.
  Room Read(Seconds now, const Supply& supply, Bytes used, Bytes budget);

  // The kernel killed a job although no limit that we can see was near. Jobs then held `used`.
  void NoteHiddenLimit(Bytes used);
  std::optional<Bytes> hidden_limit() const;

  // The page cache that compilers need for their own code and headers.
  static Bytes ReserveUnder(Bytes limit, bool group_kill);

 private:
  void WatchForThrashing(Seconds now, const Supply& supply, Bytes used);

  std::optional<Seconds> window_start_;
  Supply at_window_start_;
  bool thrashing_ = false;
  Bytes extra_reserve_;                        // Learned from thrashing under a visible limit.
  Bytes thrash_ceiling_ = Bytes::Unlimited();  // Learned from thrashing under a hidden one.
  Bytes hidden_limit_ = Bytes::Unlimited();
};

}  // namespace headroom
