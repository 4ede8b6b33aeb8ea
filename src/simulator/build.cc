#include "simulator/build.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "governor/governor.h"

namespace headroom::sim {
namespace {

constexpr Seconds kGiveUpAfter = 1000h;

class GraphBuild {
 public:
  GraphBuild(const Computer& computer, std::span<const Job> jobs, Log& log, bool governed)
      : computer_(computer),
        jobs_(jobs),
        machine_(computer, jobs),
        governor_(
            machine_,
            {.enabled = governed,
             .max_jobs = computer.max_jobs,
             .pools = computer.pools,
             .tuning = computer.tuning},
            {listener_, [&log](JobId job, const JobRecord& seen) { log[Index(job)] = seen; }}),
        nodes_(jobs.size()) {
    log.resize(jobs.size());
    for (const Job& job : jobs) {
      for (const uint32_t input : job.inputs) ++nodes_[input].dependents_to_add;
    }
    std::vector<uint32_t> addable;
    for (uint32_t i = 0; i < jobs.size(); ++i) {
      if (nodes_[i].dependents_to_add == 0) addable.push_back(i);
    }
    while (!addable.empty()) {
      const uint32_t index = addable.back();
      addable.pop_back();
      Add(index, log[index]);
      for (const uint32_t input : jobs[index].inputs) {
        if (--nodes_[input].dependents_to_add == 0) addable.push_back(input);
      }
    }
    for (uint32_t i = 0; i < jobs.size(); ++i) {
      if (jobs[i].inputs.empty()) MakeReady(i);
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
    MemorySummary summary = governor_.Summary();
    Tally tally = machine_.tally();
    tally.finished = !failed;
    tally.evictions = summary.evictions;
    tally.shortfalls = std::move(summary.shortfalls);
    return tally;
  }

 private:
  struct Node {
    std::vector<uint32_t> dependents;
    size_t dependents_to_add = 0;
    size_t missing_inputs = 0;
    int depth = 0;
    Seconds holds_up{};
  };

  // Those that wait for it have been added.
  void Add(uint32_t index, const std::optional<JobRecord>& known) {
    const Job& job = jobs_[index];
    Node& node = nodes_[index];
    node.missing_inputs = job.inputs.size();
    JobSpec spec{.name = job.traits.kind,
                 .traits = job.traits,
                 .pinned = job.pinned,
                 .pool = job.pool,
                 .declared = job.declared,
                 .known = known,
                 .holds_up = node.holds_up};
    if (spec.traits.role == Role::kCompile) spec.source_size = job.source_size;
    const Seconds chain = node.holds_up + LikelyDuration(computer_.tuning, spec);
    for (const uint32_t input : job.inputs) {
      Node& before = nodes_[input];
      before.dependents.push_back(index);
      before.depth = std::max(before.depth, node.depth + 1);
      before.holds_up = std::max(before.holds_up, chain);
    }
    governor_.Add(JobId(index), std::move(spec));
  }

  // As in Ninja, a job takes its place in a pool as soon as it is ready.
  struct Pool {
    int taken = 0;
    std::set<std::pair<int, JobId>> held;
  };

  void MakeReady(uint32_t index) {
    const PoolId id = jobs_[index].pool;
    if (Index(id) >= computer_.pool_depths.size()) return Offer(index);
    pools_[id].held.insert({-nodes_[index].depth, JobId(index)});
    FillPool(id);
  }

  void FillPool(PoolId id) {
    const int depth = computer_.pool_depths[Index(id)];
    for (Pool& pool = pools_[id]; !pool.held.empty() && (depth == 0 || pool.taken < depth);
         ++pool.taken) {
      Offer(Index(pool.held.extract(pool.held.begin()).value().second));
    }
  }

  void Offer(uint32_t index) {
    ready_.insert({-nodes_[index].depth, JobId(index)});
    governor_.Offer(JobId(index));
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
    if (outcome.withdrawn) Offer(Index(outcome.job));
    if (outcome.withdrawn || !outcome.exit.succeeded()) return outcome.withdrawn;
    for (const uint32_t next : nodes_[Index(outcome.job)].dependents) {
      if (--nodes_[next].missing_inputs == 0) MakeReady(next);
    }
    if (const auto pool = pools_.find(jobs_[Index(outcome.job)].pool); pool != pools_.end()) {
      --pool->second.taken;
      FillPool(pool->first);
    }
    return true;
  }

  const Computer& computer_;
  std::span<const Job> jobs_;
  MemoryListener listener_;
  SimulatedMachine machine_;
  Governor governor_;
  std::vector<Node> nodes_;
  std::map<PoolId, Pool> pools_;
  std::set<std::pair<int, JobId>> ready_;  // In Ninja's order.
};

}  // namespace

Tally BuildGoverned(const Computer& computer, std::span<const Job> jobs, Log& log) {
  return GraphBuild(computer, jobs, log, /*governed=*/true).Run();
}

Tally BuildAtFixedWidth(const Computer& computer, std::span<const Job> jobs) {
  Log log;
  return GraphBuild(computer, jobs, log, /*governed=*/false).Run();
}

Seconds LowerBound(const Computer& computer, std::span<const Job> jobs) {
  Seconds core_time{};
  Seconds memory_time{};
  std::vector<Seconds> chains;
  for (const Job& job : jobs) {
    const double mean_share = std::accumulate(job.curve.begin(), job.curve.end(), 0.0) /
                              static_cast<double>(job.curve.size());
    core_time += job.duration / (job.waits ? computer.max_jobs : computer.cores);
    memory_time += job.duration * mean_share * (job.peak / computer.memory);
    Seconds start{};
    for (const uint32_t input : job.inputs) start = std::max(start, chains[input]);
    chains.push_back(start + job.duration);
  }
  return std::max({core_time, memory_time, *std::max_element(chains.begin(), chains.end())});
}

Seconds TotalWork(std::span<const Job> jobs) {
  Seconds total{};
  for (const Job& job : jobs) total += job.duration;
  return total;
}

}  // namespace headroom::sim
