#include "simulator/machine.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "governor/scheduler.h"

namespace headroom::sim {
namespace {

constexpr Seconds kLongestStep = 200ms;
constexpr Seconds kTimeToDie = 20ms;
constexpr Seconds kGiveUpAfter = 1000h;

double ShareAt(const Curve& curve, double progress) {
  const double position = std::min(progress, 1.0) * static_cast<double>(curve.size() - 1);
  const size_t left = std::min(static_cast<size_t>(position), curve.size() - 2);
  return curve[left] + (curve[left + 1] - curve[left]) * (position - static_cast<double>(left));
}

struct Task {
  EdgeId edge;
  const Job* job;
  Footprint truth;  // With the threads that it was given.
  double progress = 0;
  Seconds cpu{};
  bool paused = false;
  std::optional<Seconds> dies_at;
  bool abandoned = false;

  Bytes size() const { return truth.peak * ShareAt(job->curve, progress); }
  bool active() const { return !paused && !dies_at; }
  int runnable() const { return active() && !job->waits ? truth.threads : 0; }
};

// The graph, the processes and the kernel.
class World final : public Catalog {
 public:
  World(const Machine& machine, std::span<const Job> jobs, const Log& log)
      : machine_(machine), jobs_(jobs), log_(log), dependents_(jobs.size()), depth_(jobs.size()) {
    tally.jobs.resize(jobs.size());
    for (auto i = static_cast<uint32_t>(jobs.size()); i-- > 0;) {
      for (const uint32_t input : jobs[i].inputs) {
        dependents_[input].push_back(EdgeId(i));
        depth_[input] = std::max(depth_[input], depth_[i] + 1);
      }
    }
    for (uint32_t i = 0; i < jobs.size(); ++i) {
      missing_inputs_.push_back(jobs[i].inputs.size());
      if (jobs[i].inputs.empty()) MakeReady(EdgeId(i));
    }
  }

  JobFacts Describe(EdgeId edge) override {
    const Job& job = jobs_[Index(edge)];
    return {.traits = ReadCommand(job.command),
            .pinned = job.pinned,
            .pool = job.pool,
            .declared = job.declared,
            .learned = log_.empty() ? std::nullopt : log_[Index(edge)]};
  }
  std::vector<EdgeId> Dependents(EdgeId edge) override { return dependents_[Index(edge)]; }
  void ListReady(std::vector<EdgeId>& edges) override {
    edges.clear();
    for (const auto& entry : ready_) edges.push_back(entry.second);
  }

  size_t CountReady() override { return ready_.size(); }

  bool Done() const { return ready_.empty() && tasks.empty(); }
  bool IsCold() const { return tally.time < machine_.cold_until; }
  bool CanStart() const { return !ready_.empty() && std::ssize(tasks) < machine_.max_jobs; }
  EdgeId First() const { return ready_.begin()->second; }

  void Start(EdgeId edge, int threads) {
    ready_.erase({-depth_[Index(edge)], edge});
    const Job& job = jobs_[Index(edge)];
    tasks.push_back({edge, &job, WithThreads({job.peak, job.duration}, threads)});
    JobTally& record = tally.jobs[Index(edge)];
    record = {.attempts = record.attempts + 1,
              .started = tally.time,
              .threads = threads,
              .was_paused = record.was_paused};
    tally.most_running = std::max(tally.most_running, static_cast<int>(tasks.size()));
    for (const Task& task : tasks) tally.jobs[Index(task.edge)].had_company |= tasks.size() > 1;
  }

  // Runs until `until`, or until a task ends if that is sooner.
  void Advance(Seconds until) {
    if (IsCold()) {
      tally.time = std::min(until, machine_.cold_until);
      return;
    }
    double runnable = 0;
    for (const Task& task : tasks) runnable += task.runnable();
    const double speed = machine_.cores / std::max<double>(runnable, machine_.cores);
    const auto pace = [speed](const Task& task) { return task.job->waits ? 1 : speed; };
    Seconds step = std::min(until - tally.time, kLongestStep);
    for (const Task& task : tasks) {
      if (task.dies_at) step = std::min(step, *task.dies_at - tally.time);
      if (task.active()) {
        step = std::min(step, task.truth.duration * (1 - task.progress) / pace(task));
      }
    }
    step = std::max<Seconds>(step, 1us);
    tally.time += step;
    for (Task& task : tasks) {
      if (task.active()) task.progress += step * pace(task) / task.truth.duration;
      task.cpu += step * speed * task.runnable();
    }
  }

  Bytes Headroom() const {
    Bytes left = machine_.memory;
    if (tally.time >= machine_.intrusion_at) left -= machine_.intrusion;
    for (const Task& task : tasks) left -= task.size();
    return left;
  }

  template <class Predicate>
  std::optional<Task> Take(const Predicate& wanted) {
    const auto found = std::find_if(tasks.begin(), tasks.end(), wanted);
    if (found == tasks.end()) return std::nullopt;
    const Task task = *found;
    tasks.erase(found);
    return task;
  }

  std::optional<Task> TakeFinished() {
    std::optional<Task> task = Take([](const Task& t) { return t.progress >= 1 && !t.dies_at; });
    if (!task) return task;
    tally.jobs[Index(task->edge)].finished = tally.time;
    for (const EdgeId next : dependents_[Index(task->edge)]) {
      if (--missing_inputs_[Index(next)] == 0) MakeReady(next);
    }
    return task;
  }

  std::optional<Task> TakeKernelVictim() {
    if (Headroom() >= Bytes()) return std::nullopt;
    Bytes largest;
    for (const Task& task : tasks) largest = std::max(largest, task.size());
    ++tally.kernel_kills;
    return Take([largest](const Task& task) { return task.size() == largest; });
  }

  void Requeue(const Task& task) {
    tally.redone += task.job->duration * task.progress;
    MakeReady(task.edge);
  }

  std::vector<Task> tasks;  // Oldest first.
  Tally tally;

 private:
  void MakeReady(EdgeId edge) { ready_.insert({-depth_[Index(edge)], edge}); }

  const Machine& machine_;
  std::span<const Job> jobs_;
  Log log_;
  std::vector<std::vector<EdgeId>> dependents_;
  std::vector<int> depth_;
  std::vector<size_t> missing_inputs_;
  std::set<std::pair<int, EdgeId>> ready_;  // In Ninja's order.
};

// Does for the simulated world what the engine does for the real one.
class Driver {
 public:
  Driver(const Machine& machine, std::span<const Job> jobs, Log& log)
      : machine_(machine),
        log_(log),
        world_(machine, jobs, log),
        scheduler_(world_, {static_cast<double>(machine.cores), machine.max_jobs, machine.pools}) {
    log.resize(jobs.size());
    Sample();
    std::vector<EdgeId> edges;
    for (uint32_t i = 0; i < jobs.size(); ++i) edges.push_back(EdgeId(i));
    scheduler_.Survey(edges);
  }

  Tally Run() {
    while (!world_.Done() && now() < kGiveUpAfter) {
      StartJobs();
      const Seconds due = scheduler_.snapshot().now + scheduler_.SampleInterval();
      world_.Advance(due);
      if (!SettleEnded()) return world_.tally;
      if (now() >= due) Sample();
    }
    world_.tally.finished = world_.Done();
    return world_.tally;
  }

 private:
  Seconds now() const { return world_.tally.time; }

  void StartJobs() {
    while (world_.CanStart()) {
      std::optional<Candidate> job = scheduler_.ChooseFreely(world_.First());
      if (!job && sample_is_stale_) Sample();
      if (!job) job = scheduler_.Choose(world_.First());
      if (!job) return;
      scheduler_.Started(now(), *job);
      world_.Start(job->edge, job->threads);
    }
    scheduler_.StopWaiting();
  }

  void Sample() {
    usages_.clear();
    const bool in_io = world_.IsCold();
    for (const Task& task : world_.tasks) {
      usages_.push_back({task.size(), task.cpu, task.cpu, in_io ? 0 : task.runnable(), in_io});
    }
    const Supply supply{.headroom = world_.Headroom(), .limit = machine_.memory};
    for (const Measure& measure :
         scheduler_.Observe({.now = now(), .supply = supply, .jobs = usages_})) {
      Task& task = *std::find_if(world_.tasks.begin(), world_.tasks.end(),
                                 [&](const Task& other) { return other.edge == measure.edge; });
      task.paused = measure.kind == Measure::Kind::kPause;
      task.abandoned = measure.kind == Measure::Kind::kAbandon;
      if (task.abandoned || measure.kind == Measure::Kind::kEvict) {
        task.dies_at = now() + kTimeToDie;
      }
      world_.tally.jobs[Index(task.edge)].was_paused |= task.paused;
    }
    sample_is_stale_ = false;
  }

  // False if the build has failed.
  bool SettleEnded() {
    const size_t before = world_.tasks.size();
    while (const std::optional<Task> task = world_.TakeFinished()) {
      log_[Index(task->edge)] = scheduler_.Finished(now(), task->edge, task->truth.peak, true);
    }
    const auto is_dead = [this](const Task& task) { return task.dies_at && task.dies_at <= now(); };
    while (const std::optional<Task> task = world_.Take(is_dead)) {
      if (task->abandoned && !scheduler_.Died(task->edge, task->size(), true, true)) return false;
      if (!task->abandoned) scheduler_.Evicted(task->edge);
      world_.tally.evictions += task->abandoned ? 0 : 1;
      world_.Requeue(*task);
    }
    while (const std::optional<Task> task = world_.TakeKernelVictim()) {
      if (!scheduler_.Died(task->edge, task->size(), true, false)) return false;
      world_.Requeue(*task);
    }
    sample_is_stale_ |= world_.tasks.size() != before;
    return true;
  }

  const Machine& machine_;
  Log& log_;
  World world_;
  Scheduler scheduler_;
  std::vector<Usage> usages_;
  bool sample_is_stale_ = false;
};

}  // namespace

Tally BuildWithPolicy(const Machine& machine, std::span<const Job> jobs, Log& log) {
  return Driver(machine, jobs, log).Run();
}

Tally BuildAtFixedWidth(const Machine& machine, std::span<const Job> jobs) {
  World world(machine, jobs, {});
  while (!world.Done()) {
    while (world.CanStart()) {
      world.Start(world.First(), ThreadsAsked(world.Describe(world.First()), machine.cores));
    }
    world.Advance(kGiveUpAfter);
    if (world.TakeKernelVictim()) return world.tally;
    while (world.TakeFinished()) {
    }
  }
  world.tally.finished = true;
  return world.tally;
}

Seconds LowerBound(const Machine& machine, std::span<const Job> jobs) {
  Seconds core_time{};
  Seconds memory_time{};
  std::vector<Seconds> chains;
  for (const Job& job : jobs) {
    const double mean_share = std::accumulate(job.curve.begin(), job.curve.end(), 0.0) /
                              static_cast<double>(job.curve.size());
    core_time += job.duration / (job.waits ? machine.max_jobs : machine.cores);
    memory_time += job.duration * mean_share * (job.peak / machine.memory);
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
