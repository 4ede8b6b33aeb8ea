#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "platform/brake.h"

namespace headroom {

enum class TreeId : uint32_t {};

// One living process of a job, as of the last sample.
struct ProcessUsage {
  int pid = 0;
  int parent = 0;
  std::string name;  // Of its program, cut to 15 bytes.
  Bytes size;
  int64_t start_ticks = 0;    // Tells it from another that gets its pid.
  bool forked = false;        // It still runs its parent's program.
  bool waits = false;         // It sleeps, and has no child to wait for.
  bool heads_branch = false;  // It was named to Split.
  bool is_outsider = false;   // See AdoptOutsider.
};

// What a job's processes add up to, as of the last sample.
struct TreeUsage {
  Bytes size;            // Private resident memory.
  Bytes largest_mapped;  // The most resident file pages ever seen in one process, or a branch's.
  Seconds cpu{};         // Includes processes that have ended; never falls.
  Seconds user_cpu{};    // The part outside the kernel; a thrashing job gains little.
  int runnable = 0;      // Threads on a core or waiting for one.
  int in_io = 0;         // Threads in uninterruptible sleep, as when paging.
  bool has_outsiders = false;
  bool any_stopped = false;
  std::vector<ProcessUsage> processes;  // Parents precede their children.
};

// Follows the process trees of running jobs. A descendant stays in its tree when it is orphaned or
// changes group, unless it is both orphaned and in another session: that is a daemon. Processes are
// known by pid and start time, so one that reuses a pid is never taken for ours.
//
// Processes can be split off a tree into a *branch*, which is measured and paused by itself. The
// tree that was watched in the first place is its *trunk*.
class ProcessTrees {
 public:
  // `root` is put before "/proc".
  explicit ProcessTrees(const std::string& root = "");
  ~ProcessTrees();

  // False without a /proc of our own pid namespace. Every usage then stays zero.
  bool available() const;

  // Call before reaping `root`. `leads_group` is false for console jobs.
  TreeId Watch(pid_t root, bool leads_group);
  // All the descendants of this process, which must be a subreaper. They are not killed when we
  // die: whatever we have stopped then goes on.
  TreeId WatchDescendants();
  void Ignore(pid_t helper);  // A child of ours that is no such descendant. One at a time.
  // Takes in a process that works for the tree but descends from another, with all that it starts.
  // Such an *outsider* is paused with the tree, but never ended.
  void AdoptOutsider(TreeId tree, pid_t pid);
  // Makes a branch of those members and their descendants. It is paused if the tree is.
  TreeId Split(TreeId tree, std::span<const pid_t> heads);
  // The same, for a branch that is neither measured nor paused.
  TreeId Overlook(TreeId tree, pid_t head);
  // The id may then be handed out again. What lives of a branch goes back to its trunk.
  void Forget(TreeId tree);

  // Updates every tree's usage. A paused tree is seldom read, unless it has been touched.
  void Sample();
  void Touch(TreeId tree);

  std::optional<int64_t> last_pid() const;  // That the kernel had handed out, if it tells.
  const TreeUsage& usage(TreeId tree) const;
  bool Contains(TreeId tree, pid_t pid) const;  // As of the last sample, like the next two.
  bool IsMember(pid_t pid) const;               // Of any tree.
  std::vector<pid_t> Pids(TreeId tree) const;

  // Keeps the tree stopped, but not its branches, whoever else continues it.
  void Pause(TreeId tree);
  void Resume(TreeId tree);
  // Signals a tree and any branches: the group, if it is still the job's, and the processes outside
  // it. Looks afresh, and is safe after the root was reaped.
  void Signal(TreeId tree, int signal);
  // Whether any process of a trunk or its branches is left, zombies aside. Looks afresh.
  bool AnyAlive(TreeId trunk);

  // What a Brake has to stop so that `trees` stand still.
  Brake::Targets TargetsIn(std::span<const TreeId> trees);
  // Takes over what a Brake has stopped. Release continues it, unless it has been paused since.
  void Braked(std::span<const pid_t> stopped);
  void Release();

 private:
  class Forest;
  std::unique_ptr<Forest> forest_;
};

}  // namespace headroom
