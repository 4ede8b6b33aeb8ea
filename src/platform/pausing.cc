// Stops, continues and signals the processes of ProcessTrees. A job that has a process group to
// itself is stopped in one call. Any other shares its group, perhaps with us, and is stopped a
// process at a time. One that somebody else has stopped is never continued for that.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "platform/process_forest.h"

namespace headroom {
namespace {

constexpr Seconds kLongestRest = 1s;
constexpr Seconds kTimeToFollowChild = 2s;
constexpr Seconds kTimeToSuspendUs = 50ms;
constexpr Seconds kAgeOfService = 1s;

}  // namespace

// A build tool is paused so that it starts no more. The small services around it go on, such as
// fakeroot's daemon or `tee`, since the jobs that do run may need them.
bool ProcessTrees::Forest::MustStop(const Member& member) const {
  const Tree& tree = *member.tree;
  if (!tree.paused || !member.stat().alive()) return false;
  return !tree.has_had_branches || member.stopped || member.has_children ||
         now_ - member.found_at < kAgeOfService || member.stat().state == 'R';
}

void ProcessTrees::Forest::Stop(Member& member) {
  ThawAtOurDeath(member);
  member.Signal(SIGSTOP);
  member.stopped = true;
  ThawAtOurDeath(member);  // It may have changed its group until just now.
}

void ProcessTrees::Forest::PrepareToContinue(std::span<Member* const> members) {
  std::vector<pid_t> stopped;
  for (const Member* member : members) {
    if (member->stopped && member->stat().alive()) stopped.push_back(member->pid());
  }
  mender_.Prepare(stopped);
}

void ProcessTrees::Forest::Continue(Member& member) {
  member.Signal(SIGCONT);
  member.stopped = false;
  member.stopped_itself_at.reset();
  Member* const parent = Find(member.stat().parent);
  if (parent != nullptr) parent->follows_child_until = now_ + kTimeToFollowChild;
}

// It is aimed at whole groups, since hundreds of processes may be stopped.
void ProcessTrees::Forest::ThawAtOurDeath(const Member& member) {
  if (!member.tree->trunk->is_of_descendants && !member.is_outsider) return;  // It dies with us.
  const pid_t group = member.stopped ? ::getpgid(member.pid()) : member.stat().group;
  const pid_t target = group > 0 ? -group : member.pid();
  const auto [thaw, is_new] = thaws_.try_emplace(target, SIGCONT);
  if (is_new) thaw->second.AimAt(target);
}

void ProcessTrees::Forest::DropSpentThaws() {
  if (thaws_.size() <= 1) return;
  std::set<pid_t> in_use;
  for (const auto& [pid, member] : members_) {
    in_use.insert(member.stat().group > 0 ? -member.stat().group : pid);
  }
  std::erase_if(thaws_, [&in_use](const auto& thaw) { return !in_use.contains(thaw.first); });
}

void ProcessTrees::Forest::Pause(Tree& tree) {
  tree.paused = true;
  tree.rests_until = {};
  if (tree.stops_as_group()) Refresh(tree);
  const bool by_group = tree.stops_as_group() && GroupIsAlive(tree);
  if (by_group) ::kill(-tree.group, SIGSTOP);
  for (Member* member : tree.members) {
    if (by_group && member->stat().group == tree.group) {
      member->stopped = true;
    } else if (MustStop(*member) && (member->stopped || member->stat().state != 'T')) {
      Stop(*member);
    }
  }
  if (available() && !by_group) Search(tree);
}

void ProcessTrees::Forest::Resume(Tree& tree) {
  tree.paused = false;
  tree.rests_until = {};
  PrepareToContinue(tree.members);
  if (tree.stops_as_group() && GroupExists(tree)) ::kill(-tree.group, SIGCONT);
  for (Member* member : tree.members) {
    if (member->stopped) Continue(*member);
  }
}

void ProcessTrees::Forest::Enforce(Tree& tree) {
  bool stands_still = tree.paused;
  for (Member* member : tree.members) {
    const ProcessStat& stat = member->stat();
    stands_still &= stat.stopped() || !stat.alive();
    if (MustStop(*member) && !stat.stopped()) Stop(*member);
    if (member->stopped && !thaws_.contains(-stat.group)) ThawAtOurDeath(*member);
    // su and sudo stop themselves when their child is stopped, and wait to be continued. Ctrl-Z
    // looks the same, but soon stops us too.
    if (!braked_.empty()) continue;
    if (stat.state != 'T' || member->stopped) {
      member->stopped_itself_at.reset();
    } else if (!member->stopped_itself_at) {
      member->stopped_itself_at = now_;
    } else if (now_ > *member->stopped_itself_at + kTimeToSuspendUs &&
               now_ < member->follows_child_until) {
      Continue(*member);
    }
  }
  // Descendants can appear with no member to start them.
  if (stands_still && !tree.is_of_descendants) tree.rests_until = now_ + kLongestRest;
}

void ProcessTrees::Forest::Signal(Tree& trunk, int signal) {
  Refresh(trunk);
  for (Tree* tree : Family(trunk)) {
    if (signal == SIGCONT) PrepareToContinue(tree->members);
  }
  if (GroupIsAlive(trunk)) ::kill(-trunk.group, signal);
  for (Tree* tree : Family(trunk)) {
    tree->rests_until = {};
    tree->paused &= signal != SIGCONT;
    for (Member* member : tree->members) {
      if (member->is_outsider && !(signal == SIGCONT && member->stopped)) continue;
      const bool is_stray = trunk.group == 0 || member->stat().group != trunk.group;
      if (is_stray) member->Signal(signal);
      member->stopped = signal == SIGSTOP || (member->stopped && signal != SIGCONT);
      member->condemned |= is_stray && signal != SIGSTOP && signal != SIGCONT;
    }
  }
}

Brake::Targets ProcessTrees::Forest::TargetsIn(std::span<const TreeId> trees) {
  Brake::Targets targets;
  bool has_parents = false;
  for (const TreeId id : trees) {
    Tree& tree = (*this)[id];
    targets.adopts_orphans |= tree.is_of_descendants;
    if (tree.stops_as_group()) targets.running.push_back({-tree.group});
    for (const Member* member : tree.members) {
      const ProcessStat& stat = member->stat();
      if (member->stopped_itself_at || !stat.alive()) continue;
      if (tree.stops_as_group() && stat.group == tree.group) continue;
      ThawAtOurDeath(*member);
      targets.running.push_back({member->pid(), stat.threads});
      has_parents = true;
    }
  }
  if (!has_parents && !targets.adopts_orphans) return targets;
  targets.known = {helper_};
  for (const auto& [pid, member] : members_) targets.known.push_back(pid);
  std::ranges::sort(targets.known);
  return targets;
}

void ProcessTrees::Forest::Braked(std::span<const pid_t> stopped) {
  for (const pid_t target : stopped) {
    braked_.push_back(target);
    if (Member* const member = Find(target)) member->stopped_itself_at.reset();
  }
}

void ProcessTrees::Forest::Release() {
  std::vector<pid_t> targets = std::exchange(braked_, {});
  if (targets.empty()) return;
  std::ranges::sort(targets);
  std::vector<Member*> going_on;
  for (auto& [pid, member] : members_) {
    if (!std::ranges::binary_search(targets, pid) &&
        !std::ranges::binary_search(targets, -member.stat().group)) {
      continue;
    }
    MustStop(member) ? Stop(member) : going_on.push_back(&member);
    member.stopped = true;
  }
  PrepareToContinue(going_on);
  for (Member* member : going_on) Continue(*member);
  // These reach whatever was stopped without being a member.
  for (const pid_t target : targets) {
    const auto tree = std::ranges::find(trees_, -target, &Tree::group);
    const bool is_seen_to = target > 0
                                ? Find(target) != nullptr
                                : tree != trees_.end() && (tree->paused || tree->has_had_branches);
    if (!is_seen_to) ::kill(target, SIGCONT);
  }
}

}  // namespace headroom
