// Which processes each running job and each part has, and all that is done to them short of
// starting them. The caller serialises the calls.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "governor/machine.h"
#include "host/division.h"
#include "host/servers.h"
#include "platform/mover.h"
#include "platform/poller.h"

namespace headroom {

class JobProcesses {
 public:
  explicit JobProcesses(ScratchDisk& disk) : disk_(disk) {}

  ProcessTrees& trees() { return trees_; }
  TreeId TreeOf(JobId job) const { return jobs_.at(job).tree; }
  void Add(JobId job, TreeId tree) { jobs_[job] = {.tree = tree, .host = job}; }
  void Forget(JobId job);
  // Waits for the threads that have moved the memory of jobs that are over. Call it without a lock.
  std::vector<std::unique_ptr<Mover>> TakeSpentMovers();

  // Fills in the sample's `jobs` and `found`. `peers` are the other instances, which govern what is
  // below them. With `any_cgroup`, the limit is the whole machine's.
  void Look(std::span<const JobId> jobs, std::span<const pid_t> peers, bool any_cgroup,
            Sample& sample);
  // AddEnds then adds what becomes ready when one of the parts among these has ended.
  void ListenForEnds(std::span<const JobId> jobs);
  void AddEnds(Poller& poller) const;
  // `limit` is the memory that there is, and `passed_on` the signal for Action::kPassOn.
  void Do(const Order& order, Bytes limit, int passed_on);
  MoveProgress MovesOf(JobId job) const;
  JobId HostOf(JobId job) const { return jobs_.at(job).host; }
  pid_t HeadOf(JobId part) const;  // Zero if it is over.

 private:
  struct Entry {
    TreeId tree{};
    JobId host{};  // Itself, unless it is a part.
    pid_t head = 0;
    std::optional<Division> division;
    std::unique_ptr<Mover> mover;  // From its first order on.
    bool was_moving = false;
    std::vector<std::pair<pid_t, Bytes>> sizes;  // Of its processes, at the last sample.
  };
  struct Peer {
    pid_t pid;
    TreeId branch;
    JobId job;  // That it runs inside.
    JobId host;
  };

  Bytes TakeLargestLost(Entry& entry);
  void OverlookPeers(std::span<const pid_t> peers);
  void SplitParts(JobId job, Sample& sample);
  std::vector<pid_t> PipelineOf(TreeId tree, const ProcessUsage& process) const;

  ScratchDisk& disk_;
  ProcessTrees trees_;
  Servers servers_;
  std::unordered_map<JobId, Entry> jobs_;
  std::vector<Peer> peers_;
  std::map<pid_t, Fd> ends_;
  std::vector<std::unique_ptr<Mover>> retired_;  // For processes that have outlived their jobs.
  uint32_t parts_found_ = 0;
};

}  // namespace headroom
