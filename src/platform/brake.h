// Wins the race against the kernel's OOM killer. Looking at every process takes milliseconds, and
// far longer while dozens of them compete with us for the cores. So a thread of its own only
// *glances* at one counter, as often as the room that is left demands. It rings when the counter
// has moved enough to matter, and if the room may run out before its next glance it first stops
// everything that could take it. Without the right to go first, it may wait ten ticks for a core
// in a crowd, so it allows for the crowd and for its own lag.
#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "platform/proc_fs.h"
#include "platform/thread.h"
#include "platform/waker.h"

namespace headroom {

class Brake {
 public:
  struct Targets {
    struct Running {
      pid_t pid;  // Or minus a group.
      int threads = 1;
    };

    std::vector<Running> running;
    bool adopts_orphans = false;  // Our own children are targets too.
    std::vector<pid_t> known;     // Sorted. Any other child of a target is a target.
  };

  // Growth in use, since the counter stood at `base`.
  struct Setting {
    Bytes base;
    Bytes ring_at_growth = Bytes::Unlimited();
    Bytes stop_at_growth = Bytes::Unlimited();
    Bytes sprint;      // A second: the growth that may set in at any moment.
    double crowd = 1;  // Threads that want each core.
    Targets targets;
  };

  // `glance` reads the counter, in the brake's thread. `bell` is woken when it rings.
  Brake(std::function<Bytes()> glance, const Waker& bell);
  ~Brake();

  bool works() const { return works_; }  // The system may refuse a thread.
  void Set(Setting setting);             // It rings once for each, and whenever it stops.
  void Pull();                           // Stops and rings at once, from any thread.
  std::vector<pid_t> TakeStopped();      // Pids, and minus groups. The caller must continue them.
  Seconds Lag();                         // How late its glances have lately been.

 private:
  void Run();
  bool Judge(Bytes use, double crowd);  // Returns whether to ring.
  Seconds TimeToNextGlance() const;
  void StopAll();

  const std::function<Bytes()> glance_;
  const Waker& bell_;
  const Waker nudge_;
  ProcFs proc_{""};

  std::mutex mutex_;
  Setting setting_;
  bool has_rung_ = false;
  std::vector<pid_t> stopped_;
  Bytes use_;         // At the last glance.
  Bytes stopped_at_;  // It stops again only once use has grown past this.
  Seconds glanced_at_{};
  Bytes rate_;      // Of growth, a second.
  Bytes top_rate_;  // Ever. A job that has sprinted faster than we expect will do so again.
  Seconds next_glance_at_{};
  Seconds lag_{};
  bool ends_ = false;

  Thread thread_;
  bool works_ = false;
};

}  // namespace headroom
