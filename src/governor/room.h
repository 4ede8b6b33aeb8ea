// Turns what the system reports into the room that jobs may plan on. Just below the limit lies the
// *reserve*, and each level of pressure leaves half as much of it as the one before:
//
//   limit    0  +------ the kernel kills
//          1/8  | kLast      Where one kill would be the last, a job that cannot be moved is ended.
//          1/4  | kCritical  Every job is stopped, even the first in line.
//          1/2  | kPressed   Jobs are paused and parked.           --+-- margin
//   reserve  1  | kFull      No more are admitted.       --+-- free  |
//            2  | kShort     A death may be blamed on it.  |         |
//               +------ what is in use --------------------+---------+-- headroom, up to the limit
//               | jobs                capacity = jobs + free
//               | strangers
//
// A limit that cannot be read is learned from the fuse, and from stalls and kills.
#pragma once

#include <optional>

#include "governor/machine.h"
#include "governor/tuning.h"

namespace headroom {

enum class Pressure : uint8_t { kShort, kFull, kPressed, kCritical, kLast };

struct Room {
  // These three heed a budget and a hidden limit too.
  Bytes capacity;
  Bytes free;
  Bytes margin;

  Bytes headroom;
  Bytes reserve;
  Bytes limit;
  Bytes ceiling;        // What jobs could hold before the kernel acts, whatever the budget.
  Bytes below_ceiling;  // What is left of that.
  Bytes crowd;          // Strangers that hold less than this are not to blame for a shortage.
  Bytes strangers;      // What is held under the limit by anything but an instance's jobs.
  Seconds strangers_still_for{};
  bool is_machine = false;  // No cgroup sets the limit, so strangers are all other programs.
  bool group_kill = false;
  bool may_move = false;
  bool thrashing = false;
  bool is_low = false;  // A daemon such as earlyoom may act.
  // While thrashing at a real limit with no swap to help: the share of a core below which a job
  // is stuck. Otherwise zero.
  double stuck_below = 0;

  // The headroom that is left at that level, and how far away the level is.
  Bytes At(Pressure level) const { return reserve * 2 / (1 << static_cast<int>(level)); }
  Bytes Until(Pressure level) const { return headroom - At(level); }
  bool is_short() const { return thrashing || Until(Pressure::kShort) < Bytes(); }
  bool IsCrowdedBy(Bytes held) const { return held > crowd; }
};

Bytes ReserveUnder(const Tuning& tuning, Bytes limit, bool group_kill);
// The limit under which `held` and the reserve just fit.
Bytes LimitFor(const Tuning& tuning, Bytes held, bool group_kill);

class RoomTracker {
 public:
  explicit RoomTracker(const Tuning& tuning) : tuning_(tuning) {}

  // A job that reached `peak` was wholly gone at the last sample, and so is charged no more.
  Bytes StrangersAfter(Bytes peak);
  // `used` is what the processes of all instances' jobs hold.
  Room Read(Seconds now, Supply supply, Bytes used);

  // The faults since the last call were a spilled job's, and no sign of thrashing.
  void ExcuseFaults();

  // A job that began at `started` and reached `peak` was killed, though the limit that we see
  // left room. `by_kernel` is false for a daemon such as earlyoom.
  void LearnFromKill(Seconds started, Bytes peak, bool by_kernel);
  // The one that a kill has revealed, or else the one that we see.
  MemoryLimit Limit() const;
  Seconds strangers_still_for() const { return now_ - strangers_moved_at_; }
  const Supply& supply() const { return supply_; }

 private:
  Bytes TrackStrangers(Seconds now, const Supply& supply, Bytes in_jobs);
  void HeedFuse(Seconds now, Bytes used, Supply& supply);
  void WatchForThrashing(Bytes used);

  const Tuning& tuning_;
  Seconds now_{};
  Supply supply_;

  std::optional<Seconds> window_start_;
  Supply at_window_start_;
  bool thrashing_ = false;
  Bytes extra_reserve_;                        // Learned from thrashing under a visible limit.
  Bytes thrash_ceiling_ = Bytes::Unlimited();  // Learned from thrashing under a hidden one.

  Bytes fuse_limit_ = Bytes::Unlimited();  // What jobs held when the fuse last blew.
  Seconds fuse_blew_at_{};

  Bytes hidden_limit_ = Bytes::Unlimited();
  std::optional<Seconds> learned_at_;
  Seconds lesson_lifetime_ = tuning_.lesson_lifetime / 2;  // It doubles with each kill.
  Bytes recent_use_;                                       // The most that jobs held lately.
  Bytes overhead_;                                         // What our cgroup holds without jobs.

  Bytes in_jobs_;
  Bytes leaving_;  // What jobs have just given up, and may still be charged for.
  std::optional<Bytes> strangers_;
  Bytes strangers_level_;
  Seconds strangers_moved_at_{};
};

}  // namespace headroom
