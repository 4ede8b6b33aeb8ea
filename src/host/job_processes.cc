#include "host/job_processes.h"

#include <algorithm>

#include "host/signals.h"
#include "platform/children.h"
#include "platform/proc_fs.h"

namespace headroom {
namespace {

constexpr uint32_t kFirstPart = 1U << 31;  // The client's ids lie below.

}  // namespace

void JobProcesses::Forget(JobId job) {
  Entry entry = std::move(jobs_.extract(job).mapped());
  std::erase_if(peers_, [&](const Peer& peer) {
    if (peer.host == job) trees_.Forget(peer.branch);
    return peer.host == job;
  });
  trees_.Forget(entry.tree);
  if (!entry.mover) return;
  if (entry.mover->is_needed()) entry.mover->BringBack();
  retired_.push_back(std::move(entry.mover));
}

std::vector<std::unique_ptr<Mover>> JobProcesses::TakeSpentMovers() {
  std::vector<std::unique_ptr<Mover>> spent;
  for (std::unique_ptr<Mover>& mover : retired_) {
    if (!mover->is_needed()) spent.push_back(std::move(mover));
  }
  std::erase(retired_, nullptr);
  return spent;
}

void JobProcesses::Look(std::span<const JobId> jobs, std::span<const pid_t> peers, bool any_cgroup,
                        Sample& sample) {
  sample.found.clear();
  sample.jobs.resize(jobs.size());
  if (jobs.empty()) return;
  // First, so that the sizes show all that an order has done once it is said to be over.
  std::vector<TreeId> trees;
  for (size_t i = 0; i < jobs.size(); ++i) {
    Entry& entry = jobs_.at(jobs[i]);
    sample.jobs[i].moves = MovesOf(jobs[i]);
    if (std::exchange(entry.was_moving, sample.jobs[i].moves.busy)) trees_.Touch(entry.tree);
    trees.push_back(entry.tree);
  }
  trees_.Sample();
  OverlookPeers(peers);
  servers_.AdoptCompilers(trees_, trees, peers, any_cgroup);

  std::vector<JobId> all(jobs.begin(), jobs.end());
  for (size_t i = 0; i < all.size(); ++i) {  // A part may be divided in its turn.
    SplitParts(all[i], sample);
    while (all.size() < jobs.size() + sample.found.size()) {
      all.push_back(sample.found[all.size() - jobs.size()].id);
    }
  }
  sample.jobs.resize(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    Usage& usage = sample.jobs[i];
    Entry& entry = jobs_.at(all[i]);
    MoveProgress moves = i < jobs.size() ? std::move(usage.moves) : MoveProgress();
    usage = UsageOf(trees_.usage(entry.tree));
    usage.moves = std::move(moves);
    usage.largest_lost = TakeLargestLost(entry);
    usage.hosts_ninja = std::ranges::any_of(
        peers_, [&](const Peer& peer) { return peer.job == all[i] || peer.host == all[i]; });
    // A divided job is nothing but its parts at times.
    usage.alive = !entry.sizes.empty() || !trees_.available() ||
                  (entry.host == all[i] && (entry.division || usage.hosts_ninja));
  }
}

// A process that is being killed gives its memory back before it is gone.
Bytes JobProcesses::TakeLargestLost(Entry& entry) {
  const std::vector<ProcessUsage>& living = trees_.usage(entry.tree).processes;
  Bytes largest;
  for (const auto& [pid, size] : entry.sizes) {
    if (size <= largest) continue;
    const auto found = std::ranges::find(living, pid, &ProcessUsage::pid);
    if (found != living.end() ? found->size < size / 4 : !trees_.IsMember(pid)) largest = size;
  }
  entry.sizes.clear();
  for (const ProcessUsage& process : living) entry.sizes.emplace_back(process.pid, process.size);
  return largest;
}

void JobProcesses::ListenForEnds(std::span<const JobId> jobs) {
  std::map<pid_t, Fd> ends;
  for (const JobId job : jobs) {
    const Entry& entry = jobs_.at(job);
    const std::vector<ProcessUsage>& living = trees_.usage(entry.tree).processes;
    if (entry.head == 0 || living.empty()) continue;
    const pid_t pid = living.front().pid;
    const auto known = ends_.find(pid);
    ends[pid] = known != ends_.end() ? std::move(known->second) : EndOfProcess(pid);
  }
  ends_ = std::move(ends);
}

void JobProcesses::AddEnds(Poller& poller) const {
  for (const auto& [pid, end] : ends_) poller.Add(end.get());
}

void JobProcesses::OverlookPeers(std::span<const pid_t> peers) {
  std::erase_if(peers_, [&](const Peer& peer) {
    const bool has_left = std::ranges::count(peers, peer.pid) == 0;
    if (has_left) trees_.Forget(peer.branch);
    return has_left;
  });
  for (const pid_t pid : peers) {
    if (!trees_.IsMember(pid)) continue;
    for (const auto& [job, entry] : jobs_) {
      if (!trees_.Contains(entry.tree, pid)) continue;
      peers_.push_back({pid, trees_.Overlook(entry.tree, pid), job, entry.host});
    }
  }
}

void JobProcesses::SplitParts(JobId job, Sample& sample) {
  const Entry& source = jobs_.at(job);
  if (!source.division) return;
  const std::vector<ProcessUsage> processes = trees_.usage(source.tree).processes;
  const auto is_held = [&source](const ProcessUsage& process) {
    return source.mover && source.mover->MayHold(process.pid);
  };
  for (const ProcessUsage* head : HeadsOfParts(processes, *source.division)) {
    const auto is_inside = [&](const ProcessUsage& process) {
      return (process.pid == head->pid || process.parent == head->pid) && is_held(process);
    };
    if (!trees_.Contains(source.tree, head->pid) || std::ranges::any_of(processes, is_inside)) {
      continue;
    }
    const auto part = JobId(kFirstPart + parts_found_++ % (kFirstPart - 1));
    const TreeId branch = trees_.Split(source.tree, PipelineOf(source.tree, *head));
    const bool is_compiler = IsCompiler(trees_.usage(branch).processes.front());
    jobs_[part] = {.tree = branch,
                   .host = source.host,
                   .head = head->pid,
                   .division = is_compiler ? std::nullopt : source.division};
    sample.found.push_back({part, job, head->name, is_compiler});
  }
}

// The process, and the siblings that pipes join it to. To pause one of them would stall the rest.
std::vector<pid_t> JobProcesses::PipelineOf(TreeId tree, const ProcessUsage& process) const {
  struct Ends {
    pid_t pid;
    std::string input, output;
  };
  const auto ends_of = [](pid_t pid) { return Ends{pid, PipeOf(pid, 0), PipeOf(pid, 1)}; };
  std::vector<Ends> joined = {ends_of(process.pid)};
  const Ends parents = ends_of(process.parent);
  const auto is_own = [](const std::string& pipe, const std::string& inherited) {
    return !pipe.empty() && pipe != inherited;
  };
  if (!is_own(joined[0].input, parents.input) && !is_own(joined[0].output, parents.output)) {
    return {process.pid};
  }
  std::vector<Ends> siblings;
  for (const ProcessUsage& other : trees_.usage(tree).processes) {
    if (other.parent == process.parent && other.pid != process.pid && !other.heads_branch) {
      siblings.push_back(ends_of(other.pid));
    }
  }
  std::vector<pid_t> pids;
  for (size_t i = 0; i < joined.size(); ++i) {
    const Ends last = joined[i];
    pids.push_back(last.pid);
    std::erase_if(siblings, [&](const Ends& other) {
      const bool joins = (!other.input.empty() && other.input == last.output) ||
                         (!other.output.empty() && other.output == last.input);
      if (joins) joined.push_back(other);
      return joins;
    });
  }
  return pids;
}

void JobProcesses::Do(const Order& order, Bytes limit, int passed_on) {
  Entry& entry = jobs_.at(order.job);
  const auto mover = [&]() -> Mover& {
    if (!entry.mover) entry.mover = std::make_unique<Mover>(disk_, limit);
    entry.was_moving = true;
    return *entry.mover;
  };
  switch (order.action) {
    case Action::kPause:
      return trees_.Pause(entry.tree);
    case Action::kResume:
      return trees_.Resume(entry.tree);
    case Action::kPark:
      return mover().Park(trees_.usage(entry.tree).processes, order.size);
    case Action::kBringBack:
      return mover().BringBack();
    case Action::kSpill:
      return mover().Spill(trees_.usage(entry.tree).processes, order.size);
    case Action::kKillParked:
      return mover().KillParked();
    case Action::kDivide:
    case Action::kDivideCompiler:
      entry.division = {order.size, /*compilers=*/order.action == Action::kDivide};
      return;
    case Action::kForgetPart:
      return Forget(order.job);
    default:
      return trees_.Signal(entry.tree, SignalOf(order.action, passed_on));
  }
}

MoveProgress JobProcesses::MovesOf(JobId job) const {
  const std::unique_ptr<Mover>& mover = jobs_.at(job).mover;
  return mover ? mover->Progress() : MoveProgress();
}

pid_t JobProcesses::HeadOf(JobId part) const {
  const auto found = jobs_.find(part);
  return found != jobs_.end() ? found->second.head : 0;
}

}  // namespace headroom
