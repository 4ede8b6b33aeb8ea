// The insides of ProcessTrees. process_trees.cc finds and measures the processes, and pausing.cc
// signals them.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "base/ids.h"
#include "platform/cut_write.h"
#include "platform/last_signal.h"
#include "platform/orphan_killer.h"
#include "platform/process_trees.h"
#include "platform/watched_process.h"

namespace headroom {

class ProcessTrees::Forest {
 public:
  struct Tree;

  struct Member : WatchedProcess {
    using WatchedProcess::WatchedProcess;

    Tree* tree = nullptr;
    Seconds found_at{};
    OrphanKiller::Entry doom;  // Of one outside the job's group.
    bool heads_branch = false;
    bool is_outsider = false;
    bool has_children = false;
    bool waits = false;  // As in ProcessUsage, when it was last not stopped.
    // One that we stopped or told to end stays ours, even if it then looks like a daemon.
    bool stopped = false;
    bool condemned = false;
    std::optional<Seconds> stopped_itself_at;  // Or somebody else stopped it.
    Seconds follows_child_until{};  // Until then, it may have stopped itself for our doing.
  };

  struct Tree {
    TreeId id{};
    Tree* trunk = nullptr;  // Itself, if it is no branch. Null while the id is free.
    bool is_of_descendants = false;
    bool has_had_branches = false;
    bool is_overlooked = false;
    pid_t unseen_root = 0;  // Most jobs end before their first sample, and so cost nothing.
    pid_t root = 0;
    pid_t group = 0;  // Zero if it has none, or the number may since have gone to another.
    bool paused = false;
    Seconds rests_until{};       // It was seen to stand still, and need not be read until then.
    int64_t departed_ticks = 0;  // Of processor time, of those whom no member reaped.
    int64_t departed_user_ticks = 0;
    std::vector<Member*> members;  // Parents precede their children.
    TreeUsage usage;

    bool stops_as_group() const { return group != 0 && !has_had_branches; }
  };

  explicit Forest(const std::string& root);

  // In process_trees.cc.
  bool available() const { return proc_.available(); }
  Tree& operator[](TreeId id) { return trees_[Index(id)]; }
  std::optional<int64_t> last_pid() const { return last_pid_; }
  Member* Find(pid_t pid);
  Tree& Watch(pid_t root, bool leads_group);
  void Ignore(pid_t helper) { helper_ = helper; }
  void AdoptOutsider(Tree& tree, pid_t pid);
  Tree& Split(Tree& tree, std::span<const pid_t> heads);
  void Forget(Tree& tree);
  void Sample();
  bool AnyAlive(Tree& trunk);

  // In pausing.cc.
  void Pause(Tree& tree);
  void Resume(Tree& tree);
  void Signal(Tree& trunk, int signal);
  Brake::Targets TargetsIn(std::span<const TreeId> trees);
  void Braked(std::span<const pid_t> stopped);
  void Release();

 private:
  // In process_trees.cc.
  Tree& NewTree(Tree* trunk);
  std::vector<Tree*> Family(Tree& trunk);  // With its branches.
  void Refresh(Tree& trunk);
  bool GroupIsAlive(Tree& trunk);
  static bool GroupExists(Tree& tree);
  bool HasLiving(Tree& trunk, bool in_group_only);
  void Adopt(Tree& tree, pid_t pid, const ProcessStat& stat, bool is_outsider = false);
  void Drop(Member& member);
  void GuardIfStray(Member& member);
  void FindRoot(Tree& tree);
  bool IsDaemon(const Member& member);
  void Update(Tree& tree);
  bool MayHaveForked();
  void Search(Tree& tree);
  void Scan();
  void AdoptIfItBelongs(Tree& tree, pid_t pid, const ProcessStat& stat);
  int64_t UnsharedPages(const Member& member);
  void AddUp(Tree& tree);

  // In pausing.cc.
  bool MustStop(const Member& member) const;
  void Stop(Member& member);
  void PrepareToContinue(std::span<Member* const> members);
  void Continue(Member& member);
  void ThawAtOurDeath(const Member& member);
  void Enforce(Tree& tree);
  void DropSpentThaws();

  ProcFs proc_;
  const std::shared_ptr<OrphanKiller> killer_ = OrphanKiller::Share();
  std::deque<Tree> trees_;
  std::unordered_map<pid_t, Member> members_;
  size_t spare_;  // How many more members may keep their files open.
  Seconds now_{};
  KernelFile last_pid_file_;
  std::optional<int64_t> last_pid_;
  Seconds searched_at_{};
  int searches_due_ = 0;
  pid_t helper_ = 0;
  std::vector<pid_t> braked_;
  WriteMender mender_;
  std::map<pid_t, LastSignal> thaws_;  // By what they are aimed at.
  const pid_t self_ = ::getpid();
  const pid_t session_ = ::getsid(0);
  const int64_t page_size_ = ::sysconf(_SC_PAGESIZE);
  const Seconds tick_ = Seconds(1) / ::sysconf(_SC_CLK_TCK);
};

}  // namespace headroom
