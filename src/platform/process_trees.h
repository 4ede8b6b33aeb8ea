#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

enum class TreeId : uint32_t {};

// One living process of a job, as of the last sample.
struct ProcessUsage {
  int pid = 0;
  int parent = 0;
  std::string name;  // Of its program, cut to 15 bytes.
  Bytes size;
  bool stopped = false;
  int64_t start_ticks = 0;  // Tells it from another that gets its pid.
};

// What a job's processes add up to, as of the last sample.
struct TreeUsage {
  Bytes size;            // Private resident memory.
  Bytes largest_mapped;  // The most resident file pages ever seen in one process.
  Seconds cpu{};         // Includes processes that have ended; never falls.
  Seconds user_cpu{};    // The part outside the kernel; a thrashing job gains little.
  int runnable = 0;      // Threads on a core or waiting for one.
  int in_io = 0;         // Threads in uninterruptible sleep, as when paging.
  std::vector<ProcessUsage> processes;  // Parents precede their children.
};

// Follows the process trees of running jobs. A descendant stays in its tree when it is orphaned or
// changes group, unless it is both orphaned and in another session: that is a daemon. Processes are
// known by pid and start time, so one that reuses a pid is never taken for ours.
class ProcessTrees {
 public:
  // `root` is put before "/proc".
  explicit ProcessTrees(const std::string& root = "");
  ~ProcessTrees();

  // False without a /proc of our own pid namespace. Every usage then stays zero.
  bool available() const;

  // Call before reaping `root`. `leads_group` is false for console jobs.
  TreeId Watch(pid_t root, bool leads_group);
  // The same for a process that is another's child, or for none yet if `root` is zero. It is not
  // killed when we die: whatever of it we have stopped one by one then goes on.
  TreeId WatchForeign(pid_t root, bool leads_group);
  void Forget(TreeId tree);  // The id may then be handed out again.

  void Sample();  // Updates every tree's usage.

  const TreeUsage& usage(TreeId tree) const;
  bool Contains(TreeId tree, pid_t pid) const;  // As of the last sample.
  std::vector<pid_t> Pids(TreeId tree) const;   // Likewise.

  // Signals the group, if it is still the job's, and the processes outside it.
  // Looks afresh, and is safe after the root was reaped.
  void Signal(TreeId tree, int signal);
  // Signals one of the processes of the last sample, if it is still there.
  void SignalProcess(TreeId tree, pid_t pid, int signal);
  // Whether any of the job's processes is left, zombies aside. Looks afresh.
  bool AnyAlive(TreeId tree);

 private:
  class Forest;
  std::unique_ptr<Forest> forest_;
};

}  // namespace headroom
