#include "platform/process_trees.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <vector>

#include "base/ids.h"
#include "platform/guardian.h"
#include "platform/last_signal.h"
#include "platform/proc_fs.h"

namespace headroom {
namespace {

struct Member {
  pid_t pid = 0;
  ProcessStat stat;
  KernelFile stat_file, statm_file, children_file;  // Open if there were descriptors to spare.
  Guardian::Entry doom;                             // Of one outside the job's group.
  std::unique_ptr<LastSignal> thaw;                 // Of a foreign one that we stopped.
  ResidentPages pages;
  bool size_is_stale = true;
  // One that we stopped or told to end stays ours, even if it then looks like a daemon.
  bool stopped = false;
  bool condemned = false;
  bool gone = false;
};

struct Effort {
  int64_t cpu_ticks = 0;
  int64_t user_ticks = 0;

  void Add(const ProcessStat& stat) {
    cpu_ticks += stat.cpu_ticks;
    user_ticks += stat.user_ticks;
  }
};

struct Tree {
  bool watched = false;
  bool foreign = false;
  bool was_stopped = false;  // By us, in whole or in part.
  pid_t unseen_root = 0;     // Most jobs end before their first sample, and so cost nothing.
  pid_t root = 0;
  pid_t group = 0;  // Zero if it has none, or the number may since have gone to another.
  Effort departed;  // Of those whom no member reaped.
  std::vector<Member> members;  // Parents precede their children.
  TreeUsage usage;

  Member* Find(pid_t pid) {
    const auto found = std::find_if(members.begin(), members.end(),
                                    [pid](const Member& member) { return member.pid == pid; });
    return found != members.end() ? &*found : nullptr;
  }

  bool HasLiving(bool in_group_only) const {
    return std::any_of(members.begin(), members.end(), [&](const Member& member) {
      return member.stat.alive() && (!in_group_only || member.stat.group == group);
    });
  }
};

// Jobs need descriptors more than we do: the rest of the processes are opened for each read.
size_t MembersToKeepOpen() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(128, limit.rlim_cur / 24);
}

}  // namespace

class ProcessTrees::Forest {
 public:
  explicit Forest(const std::string& root) : proc_(root) {}

  bool available() const { return proc_.available(); }
  Tree& operator[](TreeId id) { return trees_[Index(id)]; }

  TreeId Plant(pid_t root, bool leads_group) {
    for (Tree& tree : trees_) {  // The kernel hands out no number that is still in use.
      if (tree.unseen_root == root) tree.unseen_root = 0;
      if (tree.group == root) tree.group = 0;
    }
    auto tree = std::find_if(trees_.begin(), trees_.end(), [](auto& t) { return !t.watched; });
    if (tree == trees_.end()) tree = trees_.emplace(tree);
    *tree = {.watched = true,
             .unseen_root = root,
             .root = root,
             .group = leads_group ? root : 0,
             .members = std::move(tree->members)};
    return TreeId(tree - trees_.begin());
  }

  // Nothing keeps its pid from being reused, so it is looked up at once.
  void TakeAsForeign(Tree& tree) {
    tree.foreign = true;
    if (std::exchange(tree.unseen_root, 0) == 0 || !available()) return;
    if (const auto stat = proc_.ReadStat(proc_.Open(tree.root, "stat"))) {
      Adopt(tree, tree.root, *stat);
    }
  }

  void Fell(Tree& tree) {
    for (const Member& member : tree.members) Release(member);
    tree.members.clear();
    tree = {.members = std::move(tree.members)};
  }

  void Sample() {
    if (!available()) return;
    for (Tree& tree : trees_) Update(tree);
    Search(trees_);
    for (Tree& tree : trees_) AddUp(tree);
  }

  // Brings one tree's members up to date, so as to act on them.
  void Refresh(Tree& tree) {
    if (!available()) return;
    Update(tree);
    Search({&tree, 1});
    // An orphan that we never saw is nobody's child, but it keeps the group in being.
    if (!tree.HasLiving(/*in_group_only=*/true) && GroupExists(tree)) Scan();
  }

  bool GroupIsAlive(Tree& tree) const {
    if (!available() || tree.unseen_root != 0) return GroupExists(tree);
    return tree.group != 0 && tree.HasLiving(/*in_group_only=*/true);
  }

  void SignalStrays(Tree& tree, int signal) {
    for (Member& member : tree.members) {
      if (tree.group == 0 || member.stat.group != tree.group) SignalMember(tree, member, signal);
    }
  }

  void SignalMember(const Tree& tree, Member& member, int signal) {
    if (tree.foreign && signal == SIGSTOP && !member.thaw) {
      member.thaw = std::make_unique<LastSignal>(SIGCONT);
      member.thaw->AimAt(member.pid);
    }
    proc_.Signal(member.pid, member.stat.start_ticks, signal);
    member.stopped = signal == SIGSTOP || signal == SIGTSTP;
    member.condemned = member.condemned || (!member.stopped && signal != SIGCONT);
  }

 private:
  static bool GroupExists(Tree& tree) {
    if (tree.group != 0 && ::kill(-tree.group, 0) != 0 && errno == ESRCH) tree.group = 0;
    return tree.group != 0;
  }

  // The guardian finds descendants for itself, but not once they are orphans.
  void GuardIfStray(const Tree& tree, Member& member) {
    if (tree.foreign || member.doom || member.stat.group == tree.group) return;
    member.doom = Guardian::Entry(guardian_, /*new_group=*/false);
    member.doom.Set(member.pid, member.stat.start_ticks);
  }

  void Adopt(Tree& tree, pid_t pid, const ProcessStat& stat) {
    Member& member = tree.members.emplace_back(Member{.pid = pid, .stat = stat});
    GuardIfStray(tree, member);
    if (spare_ == 0) return;
    member.stat_file = proc_.Open(pid, "stat");
    if (!member.stat_file.exists()) return;
    member.statm_file = proc_.Open(pid, "statm");
    if (proc_.lists_children()) member.children_file = proc_.OpenOfThread(pid, pid, "children");
    --spare_;
  }

  void Release(const Member& member) {
    if (member.stat_file.exists()) ++spare_;
  }

  void FindRoot(Tree& tree) {
    if (tree.unseen_root == 0) return;
    errno = 0;
    const std::optional<ProcessStat> stat = proc_.ReadStat(proc_.Open(tree.unseen_root, "stat"));
    if (!stat && ProcFs::OutOfResources()) return;
    if (stat && stat->parent == self_) Adopt(tree, tree.unseen_root, *stat);
    if (stat && stat->parent != self_) tree.group = 0;  // Reaped, and its number reused.
    tree.unseen_root = 0;
  }

  // Whether the member is still there.
  bool Restat(Member& member) {
    errno = 0;
    const std::optional<ProcessStat> stat = member.stat_file.exists()
                                                ? proc_.ReadStat(member.stat_file)
                                                : proc_.ReadStat(proc_.Open(member.pid, "stat"));
    if (!stat) return ProcFs::OutOfResources();
    if (stat->start_ticks != member.stat.start_ticks) return false;
    if (stat->faults != member.stat.faults || stat->resident_pages != member.stat.resident_pages) {
      member.size_is_stale = true;
    }
    member.stat = *stat;
    return true;
  }

  void ReadSize(Member& member) {
    const std::optional<ResidentPages> pages =
        member.statm_file.exists() ? proc_.ReadPages(member.statm_file)
                                   : proc_.ReadPages(proc_.Open(member.pid, "statm"));
    member.pages = pages.value_or(member.pages);
    member.size_is_stale = !pages;
  }

  bool IsDaemon(Tree& tree, const Member& member) const {
    if (member.stat.session == session_ || member.pid == tree.root) return false;
    if (member.stopped || member.condemned) return false;
    const Member* const parent = tree.Find(member.stat.parent);
    return parent == nullptr || parent->gone;
  }

  // Reads the members anew, and drops those that have ended or become daemons.
  void Update(Tree& tree) {
    for (Member& member : tree.members) {
      member.gone = !Restat(member) || IsDaemon(tree, member);
      if (!member.gone) GuardIfStray(tree, member);
    }
    for (const Member& member : tree.members) {
      if (!member.gone) continue;
      Release(member);
      if (tree.Find(member.stat.parent) == nullptr) tree.departed.Add(member.stat);
    }
    std::erase_if(tree.members, [](const Member& member) { return member.gone; });
    FindRoot(tree);
  }

  // Looks for new members.
  void Search(std::span<Tree> trees) {
    if (!proc_.lists_children()) return Scan();
    for (Tree& tree : trees) AdoptChildren(tree);
  }

  void AdoptChildren(Tree& tree) {
    for (size_t i = 0; i < tree.members.size(); ++i) {  // The list grows as we go.
      const Member& parent = tree.members[i];
      for (const pid_t child : proc_.Children(parent.pid, parent.stat, parent.children_file)) {
        if (tree.Find(child) != nullptr) continue;
        const std::optional<ProcessStat> stat = proc_.ReadStat(proc_.Open(child, "stat"));
        if (stat && Belongs(tree, *stat)) Adopt(tree, child, *stat);
      }
    }
  }

  // Each process on the machine is offered just once, so this serves all trees together.
  void Scan() {
    for (Tree& tree : trees_) FindRoot(tree);
    const std::span<const ProcFs::Sighting> newcomers = proc_.Newcomers();
    for (bool grew = true; grew;) {  // When pids wrap around, a child precedes its parent.
      grew = false;
      for (const auto& [pid, stat] : newcomers) {
        for (Tree& tree : trees_) {
          if (!tree.watched || tree.Find(pid) != nullptr) continue;
          // It is not our root, so the number was reused.
          if (pid == tree.group && tree.unseen_root == 0) tree.group = 0;
          if (!Belongs(tree, stat)) continue;
          Adopt(tree, pid, stat);
          grew = true;
        }
      }
    }
  }

  bool Belongs(Tree& tree, const ProcessStat& stat) {
    if (tree.group != 0 && stat.group == tree.group && stat.session == session_) return true;
    Member* const parent = tree.Find(stat.parent);
    return parent != nullptr && Restat(*parent);
  }

  // A fork that does not exec, as in GCC's LTO, lists its parent's pages as its own. It has copied
  // no more of them than it has had faults.
  static int64_t UnsharedPages(Tree& tree, const Member& member) {
    if (!member.stat.forked) return member.pages.anonymous;
    const Member* const parent = tree.Find(member.stat.parent);
    if (parent == nullptr) return member.pages.anonymous;
    return std::max(member.pages.anonymous - parent->pages.anonymous,
                    std::min(member.pages.anonymous, member.stat.faults));
  }

  void AddUp(Tree& tree) {
    TreeUsage& usage = tree.usage;
    int64_t pages = 0;
    Effort effort = tree.departed;
    usage.runnable = usage.in_io = 0;
    usage.processes.clear();
    for (Member& member : tree.members) {
      effort.Add(member.stat);
      if (!member.stat.alive()) continue;
      if (member.size_is_stale) ReadSize(member);
      const int64_t own_pages = UnsharedPages(tree, member);
      pages += own_pages;
      usage.processes.push_back(
          {member.pid, member.stat.parent, member.stat.name.data(), Bytes(own_pages * page_size_),
           member.stat.state == 'T' || member.stopped, member.stat.start_ticks});
      usage.largest_mapped =
          std::max(usage.largest_mapped, Bytes(member.pages.mapped * page_size_));
      const ProcFs::ThreadStates threads = proc_.ReadThreadStates(member.pid, member.stat);
      usage.runnable += threads.runnable;
      usage.in_io += threads.in_io;
    }
    usage.size = Bytes(pages * page_size_);
    // Time goes missing for a moment when a child is reaped after its parent was read.
    usage.cpu = std::max(usage.cpu, tick_ * effort.cpu_ticks);
    usage.user_cpu = std::max(usage.user_cpu, tick_ * effort.user_ticks);
  }

  ProcFs proc_;
  const std::shared_ptr<Guardian> guardian_ = Guardian::Share();
  std::vector<Tree> trees_;
  size_t spare_ = MembersToKeepOpen();
  const pid_t self_ = ::getpid();
  const pid_t session_ = ::getsid(0);
  const int64_t page_size_ = ::sysconf(_SC_PAGESIZE);
  const Seconds tick_ = Seconds(1) / ::sysconf(_SC_CLK_TCK);
};

ProcessTrees::ProcessTrees(const std::string& root) : forest_(std::make_unique<Forest>(root)) {}
ProcessTrees::~ProcessTrees() = default;

bool ProcessTrees::available() const { return forest_->available(); }
TreeId ProcessTrees::Watch(pid_t root, bool leads_group) {
  return forest_->Plant(root, leads_group);
}
TreeId ProcessTrees::WatchForeign(pid_t root, bool leads_group) {
  const TreeId tree = forest_->Plant(root, leads_group);
  forest_->TakeAsForeign((*forest_)[tree]);
  return tree;
}
void ProcessTrees::Forget(TreeId tree) {
  // A job can end while something that it left in the background is paused.
  if ((*forest_)[tree].was_stopped) Signal(tree, SIGCONT);
  forest_->Fell((*forest_)[tree]);
}

void ProcessTrees::Sample() { forest_->Sample(); }
const TreeUsage& ProcessTrees::usage(TreeId tree) const { return (*forest_)[tree].usage; }
bool ProcessTrees::Contains(TreeId tree, pid_t pid) const {
  return (*forest_)[tree].Find(pid) != nullptr;
}

std::vector<pid_t> ProcessTrees::Pids(TreeId tree) const {
  std::vector<pid_t> pids;
  for (const Member& member : (*forest_)[tree].members) pids.push_back(member.pid);
  return pids;
}

void ProcessTrees::Signal(TreeId tree, int signal) {
  Tree& job = (*forest_)[tree];
  job.was_stopped = signal != SIGCONT && (job.was_stopped || signal == SIGSTOP);
  forest_->Refresh(job);
  if (forest_->GroupIsAlive(job)) ::kill(-job.group, signal);
  forest_->SignalStrays(job, signal);
}

void ProcessTrees::SignalProcess(TreeId tree, pid_t pid, int signal) {
  Tree& job = (*forest_)[tree];
  job.was_stopped |= signal == SIGSTOP;
  if (Member* const member = job.Find(pid)) forest_->SignalMember(job, *member, signal);
}

bool ProcessTrees::AnyAlive(TreeId tree) {
  Tree& job = (*forest_)[tree];
  forest_->Refresh(job);
  return job.HasLiving(/*in_group_only=*/false) || forest_->GroupIsAlive(job);
}

}  // namespace headroom
