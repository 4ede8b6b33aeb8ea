#include "simulator/replay.h"

#include <algorithm>
#include <map>
#include <set>

#include "governor/governor.h"

namespace headroom::sim {
namespace {

constexpr Seconds kGiveUpAfter = 1000h;

class GraphBuild : MemoryListener {
 public:
  GraphBuild(const Recording& recording, const Computer& computer, Log& log)
      : computer_(computer),
        recording_(recording),
        machine_(computer, recording.jobs),
        governor_(
            machine_,
            {.max_jobs = computer.max_jobs, .pools = computer.pools, .tuning = computer.tuning},
            {*this, [&log](JobId job, const JobRecord& seen) { log[Index(job)] = seen; }}),
        nodes_(recording.jobs.size()) {
    log.resize(nodes_.size());
    const std::vector<uint32_t> order = InDependencyOrder(recording);
    for (auto index = order.rbegin(); index != order.rend(); ++index) Add(*index, log[*index]);
    for (uint32_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].missing_inputs == 0) MakeReady(i);
    }
  }

  Tally Run() {
    bool failed = false;
    while (!failed && (!ready_.empty() || governor_.running() > 0)) {
      StartJobs();
      const std::optional<Outcome> outcome = governor_.Wait();
      failed = (outcome && !Finish(*outcome)) || machine_.Now() > kGiveUpAfter ||
               (computer_.group_kill && machine_.KernelKills() > 0);
    }
    Tally tally = machine_.tally();
    tally.finished = !failed;
    tally.evictions = evictions_;
    tally.shortfalls = governor_.Summary().shortfalls;
    return tally;
  }

 private:
  using Line = std::set<std::pair<int, JobId>>;  // In Ninja's order.
  struct Node {
    std::vector<uint32_t> dependents;
    size_t missing_inputs = 0;
    int depth = 0;
    Seconds holds_up{};
  };
  struct Pool {
    int taken = 0;
    Line held;
  };

  void OnEvicted(const Setback& /*setback*/) override { ++evictions_; }

  // Those that wait for it have been added.
  void Add(uint32_t index, const std::optional<JobRecord>& known) {
    const RecordedJob& job = recording_.jobs[index];
    Node& node = nodes_[index];
    node.missing_inputs = job.after.size();
    JobSpec spec{.name = job.output,
                 .traits = machine_.TraitsOf(JobId(index)),
                 .handling = job.quirks.hands_off ? Handling::kHandsOff : Handling::kEvict,
                 .declared = job.quirks.declared,
                 .known = known,
                 .holds_up = node.holds_up};
    if (const auto pool = recording_.pools.find(job.pool); pool != recording_.pools.end()) {
      spec.pool = static_cast<PoolId>(std::distance(recording_.pools.begin(), pool));
    }
    if (spec.traits.role == Role::kCompile) spec.source_size = job.input_size;
    const Seconds chain = node.holds_up + LikelyDuration(computer_.tuning, spec);
    for (const uint32_t input : job.after) {
      Node& before = nodes_[input];
      before.dependents.push_back(index);
      before.depth = std::max(before.depth, node.depth + 1);
      before.holds_up = std::max(before.holds_up, chain);
    }
    governor_.Add(JobId(index), std::move(spec));
  }

  // As in Ninja, a job takes its place in a pool as soon as it is ready.
  void MakeReady(uint32_t index) {
    const std::string& pool = recording_.jobs[index].pool;
    pools_[pool].held.insert({-nodes_[index].depth, JobId(index)});
    FillPool(pool);
  }

  void FillPool(const std::string& name) {
    const auto found = recording_.pools.find(name);
    const int depth = found != recording_.pools.end() ? found->second : 0;
    for (Pool& pool = pools_[name]; !pool.held.empty() && (depth == 0 || pool.taken < depth);
         ++pool.taken) {
      Offer(pool.held.extract(pool.held.begin()).value().second);
    }
  }

  void Offer(JobId job) {
    ready_.insert({-nodes_[Index(job)].depth, job});
    governor_.Offer(job);
  }

  void StartJobs() {
    while (!ready_.empty() && governor_.running() < static_cast<size_t>(computer_.max_jobs)) {
      const std::optional<JobId> job = governor_.Admit(ready_.begin()->second);
      if (!job || !governor_.Start(*job, {}).ok()) return;
      ready_.erase({-nodes_[Index(*job)].depth, *job});
    }
  }

  // False if the build has failed.
  bool Finish(const Outcome& outcome) {
    if (outcome.standing == Outcome::Standing::kVoid) {
      Offer(outcome.job);
      return true;
    }
    if (!outcome.exit.succeeded()) return false;
    for (const uint32_t next : nodes_[Index(outcome.job)].dependents) {
      if (--nodes_[next].missing_inputs == 0) MakeReady(next);
    }
    const std::string& pool = recording_.jobs[Index(outcome.job)].pool;
    --pools_[pool].taken;
    FillPool(pool);
    return true;
  }

  const Computer& computer_;
  const Recording& recording_;
  SimulatedMachine machine_;
  Governor governor_;
  std::vector<Node> nodes_;
  std::map<std::string, Pool> pools_;
  Line ready_;
  int evictions_ = 0;
};

}  // namespace

Computer ComputerWith(int cores, Bytes memory) {
  return {.cores = cores, .memory = memory, .max_jobs = cores + 2};
}

Tally Replay(const Recording& recording, const Computer& computer, Log& log) {
  return GraphBuild(recording, computer, log).Run();
}

}  // namespace headroom::sim
