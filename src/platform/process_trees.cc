#include "platform/process_trees.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "platform/clock.h"
#include "platform/process_forest.h"

namespace headroom {
namespace {

constexpr Seconds kLongestBetweenSearches = 1s;

// Jobs need descriptors more than we do: the rest of the processes are opened for each read.
size_t MembersToKeepOpen() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(128, limit.rlim_cur / 24);
}

}  // namespace

ProcessTrees::Forest::Forest(const std::string& root)
    : proc_(root),
      spare_(MembersToKeepOpen()),
      last_pid_file_(root + "/proc/sys/kernel/ns_last_pid") {}

auto ProcessTrees::Forest::Find(pid_t pid) -> Member* {
  const auto found = members_.find(pid);
  return found != members_.end() ? &found->second : nullptr;
}

auto ProcessTrees::Forest::NewTree(Tree* trunk) -> Tree& {
  const auto free = std::ranges::find(trees_, nullptr, &Tree::trunk);
  const auto id = TreeId(free - trees_.begin());
  Tree& tree = free != trees_.end() ? *free : trees_.emplace_back();
  return tree = {.id = id, .trunk = trunk != nullptr ? trunk : &tree};
}

auto ProcessTrees::Forest::Watch(pid_t root, bool leads_group) -> Tree& {
  for (Tree& tree : trees_) {  // The kernel hands out no number that is still in use.
    if (tree.unseen_root == root) tree.unseen_root = 0;
    if (tree.group == root) tree.group = 0;
  }
  Tree& tree = NewTree(nullptr);
  tree.unseen_root = tree.root = root;
  tree.group = leads_group ? root : 0;
  return tree;
}

void ProcessTrees::Forest::AdoptOutsider(Tree& tree, pid_t pid) {
  const std::optional<ProcessStat> stat = proc_.ReadStat(proc_.Open(pid, "stat"));
  if (!stat || Find(pid) != nullptr) return;
  Adopt(tree, pid, *stat, /*is_outsider=*/true);
  Search(tree);
  AddUp(tree);
}

auto ProcessTrees::Forest::Split(Tree& tree, std::span<const pid_t> heads) -> Tree& {
  Tree& branch = NewTree(tree.trunk);
  tree.trunk->has_had_branches = true;
  branch.paused = tree.paused;
  for (Member* member : tree.members) {
    const Member* const parent = Find(member->stat().parent);
    const bool is_head = std::ranges::count(heads, member->pid()) > 0;
    if (!is_head && (parent == nullptr || parent->tree != &branch)) continue;
    member->heads_branch = is_head;
    member->tree = &branch;
    branch.members.push_back(member);
  }
  std::erase_if(tree.members, [&](const Member* member) { return member->tree != &tree; });
  AddUp(tree);
  AddUp(branch);
  return branch;
}

void ProcessTrees::Forest::Forget(Tree& tree) {
  // A job can end while something that it left in the background is paused.
  if (tree.paused) Resume(tree);
  for (Member* member : tree.members) {
    if (tree.trunk == &tree) {
      Drop(*member);
    } else {
      member->heads_branch = false;
      member->tree = tree.trunk;
      tree.trunk->members.push_back(member);
    }
  }
  tree = {};
}

void ProcessTrees::Forest::Sample() {
  if (!available()) return;
  now_ = MonotonicNow();
  std::vector<Tree*> read;
  for (Tree& tree : trees_) {
    if (tree.trunk == nullptr || tree.is_overlooked || now_ < tree.rests_until) continue;
    Update(tree);
    read.push_back(&tree);
  }
  if (!proc_.lists_children()) {
    Scan();
  } else if (MayHaveForked()) {
    for (Tree* tree : read) Search(*tree);
  }
  for (Tree* tree : read) {
    AddUp(*tree);
    Enforce(*tree);
  }
  DropSpentThaws();
}

auto ProcessTrees::Forest::Family(Tree& trunk) -> std::vector<Tree*> {
  std::vector<Tree*> family;
  for (Tree& tree : trees_) {
    if (tree.trunk == &trunk || &tree == &trunk) family.push_back(&tree);
  }
  return family;
}

// Brings a job's members up to date, so as to act on them.
void ProcessTrees::Forest::Refresh(Tree& trunk) {
  if (!available()) return;
  for (Tree* tree : Family(trunk)) {
    Update(*tree);
    Search(*tree);
  }
  // An orphan that we never saw is nobody's child, but it keeps the group in being.
  if (!HasLiving(trunk, /*in_group_only=*/true) && GroupExists(trunk)) Scan();
}

bool ProcessTrees::Forest::AnyAlive(Tree& trunk) {
  Refresh(trunk);
  return HasLiving(trunk, /*in_group_only=*/false) || GroupIsAlive(trunk);
}

bool ProcessTrees::Forest::GroupIsAlive(Tree& trunk) {
  if (!available() || trunk.unseen_root != 0) return GroupExists(trunk);
  return trunk.group != 0 && HasLiving(trunk, /*in_group_only=*/true);
}

bool ProcessTrees::Forest::GroupExists(Tree& tree) {
  if (tree.group != 0 && ::kill(-tree.group, 0) != 0 && errno == ESRCH) tree.group = 0;
  return tree.group != 0;
}

bool ProcessTrees::Forest::HasLiving(Tree& trunk, bool in_group_only) {
  return std::ranges::any_of(members_, [&](const auto& entry) {
    const Member& member = entry.second;
    return member.tree->trunk == &trunk && member.stat().alive() && !member.is_outsider &&
           (!in_group_only || member.stat().group == trunk.group);
  });
}

void ProcessTrees::Forest::Adopt(Tree& tree, pid_t pid, const ProcessStat& stat, bool is_outsider) {
  Member& member = members_.try_emplace(pid, proc_, pid, stat, spare_ > 0).first->second;
  if (member.keeps_files()) --spare_;
  member.tree = &tree;
  member.found_at = now_;
  member.is_outsider = is_outsider;
  tree.members.push_back(&member);
  tree.rests_until = {};
  searches_due_ = std::max(searches_due_, 1);
  GuardIfStray(member);
  if (tree.paused) Stop(member);
}

void ProcessTrees::Forest::Drop(Member& member) {
  if (member.keeps_files()) ++spare_;
  members_.erase(member.pid());
}

// The killer finds descendants for itself, but not once they are orphans.
void ProcessTrees::Forest::GuardIfStray(Member& member) {
  const Tree& trunk = *member.tree->trunk;
  if (trunk.is_of_descendants || member.is_outsider || member.doom) return;
  if (member.stat().group == trunk.group) return;
  member.doom = OrphanKiller::Entry(killer_, /*new_group=*/false);
  member.doom.Set(member.pid(), member.stat().start_ticks);
}

void ProcessTrees::Forest::FindRoot(Tree& tree) {
  if (tree.unseen_root == 0) return;
  errno = 0;
  const std::optional<ProcessStat> stat = proc_.ReadStat(proc_.Open(tree.unseen_root, "stat"));
  if (!stat && ProcFs::OutOfResources()) return;
  if (Member* const stale = Find(tree.unseen_root)) {
    std::erase(stale->tree->members, stale);
    Drop(*stale);
  }
  if (stat && stat->parent == self_) Adopt(tree, tree.unseen_root, *stat);
  if (stat && stat->parent != self_) tree.group = 0;  // Reaped, and its number reused.
  tree.unseen_root = 0;
}

// As a subreaper we lose no daemon. It only leaves its branch, and is found again for the trunk.
bool ProcessTrees::Forest::IsDaemon(const Member& member) {
  const Tree& trunk = *member.tree->trunk;
  if (member.stat().session == session_ || member.pid() == trunk.root) return false;
  if (member.stopped || member.condemned || member.is_outsider) return false;
  if (trunk.is_of_descendants && (member.heads_branch || member.tree == &trunk)) return false;
  return Find(member.stat().parent) == nullptr;
}

// Reads the members anew, and drops those that have ended or become daemons.
void ProcessTrees::Forest::Update(Tree& tree) {
  std::erase_if(tree.members, [&](Member* member) {
    if (member->Restat() && !IsDaemon(*member)) {
      GuardIfStray(*member);
      return false;
    }
    if (Find(member->stat().parent) == nullptr) {
      tree.departed_ticks += member->stat().cpu_ticks;
      tree.departed_user_ticks += member->stat().user_ticks;
    }
    Drop(*member);
    searches_due_ = std::max(searches_due_, 1);
    return true;
  });
  FindRoot(tree);
}

// A pid is handed out a moment before its process can be found, so each change earns two searches.
bool ProcessTrees::Forest::MayHaveForked() {
  const std::optional<int64_t> before = std::exchange(last_pid_, last_pid_file_.ReadNumber());
  if (!last_pid_ || last_pid_ != before) searches_due_ = 2;
  if (searches_due_ == 0 && now_ - searched_at_ < kLongestBetweenSearches) return false;
  searches_due_ = std::max(searches_due_ - 1, 0);
  searched_at_ = now_;
  return true;
}

// Looks for new members.
void ProcessTrees::Forest::Search(Tree& tree) {
  if (!proc_.lists_children()) return Scan();
  const auto consider = [&](std::span<const pid_t> children) {
    for (const pid_t child : children) {
      if (Find(child) != nullptr) continue;
      if (const auto stat = proc_.ReadStat(proc_.Open(child, "stat"))) {
        AdoptIfItBelongs(tree, child, *stat);
      }
    }
    // The client that starts sccache's server keeps a zombie, which is no child to wait for.
    return std::ranges::any_of(children, [this](pid_t child) {
      const Member* const member = Find(child);
      return member == nullptr || member->stat().alive();
    });
  };
  // Orphans go to a subreaper's first thread.
  if (tree.is_of_descendants) consider(proc_.Children(self_, {}, {}));
  for (size_t i = 0; i < tree.members.size(); ++i) {  // The list grows as we go.
    Member& parent = *tree.members[i];
    parent.has_children = consider(parent.Children());
  }
}

// Each process on the machine is offered just once, so this serves all trees together.
void ProcessTrees::Forest::Scan() {
  for (Tree& tree : trees_) FindRoot(tree);
  const std::span<const ProcFs::Sighting> newcomers = proc_.Newcomers();
  // When pids wrap around, a child precedes its parent.
  for (size_t before = SIZE_MAX; std::exchange(before, members_.size()) != members_.size();) {
    for (const auto& [pid, stat] : newcomers) {
      for (Tree& tree : trees_) {
        if (tree.trunk == nullptr || Find(pid) != nullptr) continue;
        // It is not our root, so the number was reused.
        if (pid == tree.group && tree.unseen_root == 0) tree.group = 0;
        AdoptIfItBelongs(tree, pid, stat);
      }
    }
  }
}

void ProcessTrees::Forest::AdoptIfItBelongs(Tree& tree, pid_t pid, const ProcessStat& stat) {
  if (Member* const parent = Find(stat.parent); parent != nullptr && parent->Restat()) {
    parent->has_children = true;
    if (parent->tree == &tree) Adopt(tree, pid, stat, parent->is_outsider);
  } else if (tree.is_of_descendants
                 ? stat.parent == self_ && pid != helper_
                 : tree.group != 0 && stat.group == tree.group && stat.session == session_) {
    Adopt(tree, pid, stat);
  }
}

// A fork that does not exec, as in GCC's LTO, lists its parent's pages as its own. It has copied
// no more of them than it has had faults.
int64_t ProcessTrees::Forest::UnsharedPages(const Member& member) {
  const int64_t pages = member.pages().anonymous;
  const Member* const parent = member.stat().forked ? Find(member.stat().parent) : nullptr;
  if (parent == nullptr) return pages;
  return std::max(pages - parent->pages().anonymous, std::min(pages, member.stat().faults));
}

void ProcessTrees::Forest::AddUp(Tree& tree) {
  TreeUsage& usage = tree.usage;
  int64_t ticks = tree.departed_ticks;
  int64_t user_ticks = tree.departed_user_ticks;
  usage.size = {};
  usage.runnable = usage.in_io = 0;
  usage.has_outsiders = usage.any_stopped = false;
  usage.processes.clear();
  for (Member* member : tree.members) {
    const ProcessStat& stat = member->stat();
    ticks += stat.cpu_ticks;
    user_ticks += stat.user_ticks;
    if (!stat.alive()) continue;
    member->ReadPages();
    if (braked_.empty()) member->ReadThreads(now_);  // The brake hides what it would be doing.
    if (!member->stopped) member->waits = !member->has_children && member->threads().runnable == 0;
    const Bytes size(UnsharedPages(*member) * page_size_);
    usage.processes.push_back({member->pid(), stat.parent, stat.name.data(), size, stat.start_ticks,
                               stat.forked, member->waits, member->heads_branch,
                               member->is_outsider});
    usage.size += size;
    Bytes& mapped = tree.trunk->usage.largest_mapped;
    mapped = std::max(mapped, Bytes(member->pages().mapped * page_size_));
    usage.runnable += member->stopped ? 0 : member->threads().runnable;
    usage.in_io += member->threads().in_io;
    usage.has_outsiders |= member->is_outsider;
    usage.any_stopped |= stat.stopped();
  }
  // Time goes missing for a moment when a child is reaped after its parent was read.
  usage.cpu = std::max(usage.cpu, tick_ * ticks);
  usage.user_cpu = std::max(usage.user_cpu, tick_ * user_ticks);
}

ProcessTrees::ProcessTrees(const std::string& root) : forest_(std::make_unique<Forest>(root)) {}
ProcessTrees::~ProcessTrees() { forest_->Release(); }

bool ProcessTrees::available() const { return forest_->available(); }
TreeId ProcessTrees::Watch(pid_t root, bool leads_group) {
  return forest_->Watch(root, leads_group).id;
}
TreeId ProcessTrees::WatchDescendants() {
  Forest::Tree& tree = forest_->Watch(/*root=*/0, /*leads_group=*/false);
  tree.is_of_descendants = true;
  return tree.id;
}
void ProcessTrees::Ignore(pid_t helper) { forest_->Ignore(helper); }
void ProcessTrees::AdoptOutsider(TreeId tree, pid_t pid) {
  forest_->AdoptOutsider((*forest_)[tree], pid);
}
TreeId ProcessTrees::Split(TreeId tree, std::span<const pid_t> heads) {
  return forest_->Split((*forest_)[tree], heads).id;
}
TreeId ProcessTrees::Overlook(TreeId tree, pid_t head) {
  Forest::Tree& branch = forest_->Split((*forest_)[tree], {&head, 1});
  branch.is_overlooked = true;
  if (branch.paused) forest_->Resume(branch);
  return branch.id;
}
void ProcessTrees::Forget(TreeId tree) { forest_->Forget((*forest_)[tree]); }

void ProcessTrees::Sample() { forest_->Sample(); }
void ProcessTrees::Touch(TreeId tree) { (*forest_)[tree].rests_until = {}; }
std::optional<int64_t> ProcessTrees::last_pid() const { return forest_->last_pid(); }
const TreeUsage& ProcessTrees::usage(TreeId tree) const { return (*forest_)[tree].usage; }
bool ProcessTrees::Contains(TreeId tree, pid_t pid) const {
  return IsMember(pid) && forest_->Find(pid)->tree->id == tree;
}
bool ProcessTrees::IsMember(pid_t pid) const { return forest_->Find(pid) != nullptr; }

std::vector<pid_t> ProcessTrees::Pids(TreeId tree) const {
  std::vector<pid_t> pids;
  for (const Forest::Member* member : (*forest_)[tree].members) pids.push_back(member->pid());
  return pids;
}

void ProcessTrees::Pause(TreeId tree) { forest_->Pause((*forest_)[tree]); }
void ProcessTrees::Resume(TreeId tree) { forest_->Resume((*forest_)[tree]); }
void ProcessTrees::Signal(TreeId tree, int signal) { forest_->Signal((*forest_)[tree], signal); }
bool ProcessTrees::AnyAlive(TreeId trunk) { return forest_->AnyAlive((*forest_)[trunk]); }

Brake::Targets ProcessTrees::TargetsIn(std::span<const TreeId> trees) {
  return forest_->TargetsIn(trees);
}
void ProcessTrees::Braked(std::span<const pid_t> stopped) { forest_->Braked(stopped); }
void ProcessTrees::Release() { forest_->Release(); }

}  // namespace headroom
