#include "simulator/machine.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"
#include "toolchain/outline.h"

namespace headroom::sim {
namespace {

constexpr Seconds kLongestStep = 200ms;
constexpr Seconds kTimeToDie = 20ms;

Exit DeathBy(Exit::Cause cause) { return {Exit::kKilledCode, cause, /*is_direct=*/true}; }

}  // namespace

void SimulatedMachine::Task::Advance(Worker& worker, Seconds time) const {
  const std::vector<Point>& curve = job->curve;
  worker.done += time * pace;
  while (worker.point < curve.size() && curve[worker.point].time <= worker.done) ++worker.point;
  worker.runs = worker.point < curve.size();
  worker.size = Bytes();
  if (!worker.runs) return;
  const Point& from = curve[worker.point - 1];
  const Point& to = curve[worker.point];
  const double way = (worker.done - from.time) / (to.time - from.time);
  worker.size = (from.size + (to.size - from.size) * way) * size_scale;
}

Bytes SimulatedMachine::Task::Whole() const {
  Bytes size;
  for (const Worker& worker : workers) size += worker.size;
  return exit ? Bytes() : size;
}

int SimulatedMachine::Task::Runnable() const {
  return runs() ? cores * static_cast<int>(std::ranges::count_if(workers, &Worker::runs)) : 0;
}

SimulatedMachine::SimulatedMachine(const Computer& computer, std::span<const RecordedJob> jobs)
    : computer_(computer), jobs_(jobs), tasks_(jobs.size()) {
  for (const RecordedJob& job : jobs) traits_.push_back(ReadOutline(job.outline));
  tally_.jobs.resize(jobs.size());
}

Bytes SimulatedMachine::Used() {
  Bytes used;
  for (const Intrusion& intrusion : computer_.intrusions) {
    if (Now() >= intrusion.from && Now() < intrusion.until) used += intrusion.size;
  }
  for (const JobId job : live_) used += TaskOf(job).Size();
  return used;
}

std::vector<JobId> SimulatedMachine::PartsOf(JobId job) {
  std::vector<JobId> parts = live_;
  std::erase_if(parts,
                [&](JobId id) { return id == job || TaskOf(id).host != job || TaskOf(id).exit; });
  return parts;
}

void SimulatedMachine::SplitParts(JobId job, Sample& sample) {
  Task& task = TaskOf(job);
  if (!task.is_divided || task.exit || task.moves.busy || task.Size() < task.Whole()) return;
  for (const Worker& worker : std::exchange(task.workers, {})) {
    if (!worker.runs) continue;
    sample.found.push_back({JobId(tasks_.size()), job, "worker"});
    live_.push_back(JobId(tasks_.size()));
    tasks_.push_back(
        {task.job, task.size_scale, task.pace, task.cores, {worker}, job, false, task.stopped});
  }
}

void SimulatedMachine::Look(std::span<const JobId> asked, Sample& sample) {
  sample.found.clear();
  for (const JobId job : asked) SplitParts(job, sample);
  std::vector<JobId> jobs(asked.begin(), asked.end());
  for (const FoundPart& part : sample.found) jobs.push_back(part.id);
  const Bytes limit = std::max(computer_.seeming_memory, computer_.memory);
  const Bytes used = Used();
  sample.time = Now();
  sample.supply = {.headroom = std::max(limit - used, Bytes()),
                   .limit = limit,
                   .limit_source = "the simulated machine",
                   .may_move = computer_.disk > Bytes(),
                   .group_kill = computer_.group_kill,
                   .own_use = used,
                   .own_peak = most_used_,
                   .kernel_kills = KernelKills()};
  const bool cold = Now() < computer_.cold_until;
  sample.jobs.resize(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Task& task = TaskOf(jobs[i]);
    Usage& usage = sample.jobs[i];
    usage = {.size = task.Size(),
             .cpu = task.cpu,
             .user_cpu = task.cpu,
             .runnable = cold ? 0 : task.Runnable(),
             .in_io = cold || task.moves.spilled > Bytes() ? 1 : 0,
             .alive = !task.exit,
             .has_outsiders = TraitsOf(task.host).venue == Venue::kLocalServer,
             .any_stopped = task.stopped,
             .moves = task.moves};
    for (const Worker& worker : task.workers) {
      if (task.exit) break;
      usage.workers += worker.size >= Usage::kLarge ? 1 : 0;
      usage.pieces += worker.size >= computer_.tuning.trifle ? 1 : 0;
      usage.largest_process = std::max(usage.largest_process, worker.size);
    }
  }
  Seconds done = Now();
  for (const Usage& usage : sample.jobs) done += computer_.look_per_job * usage.runnable;
  while (Now() < done) Wait(done);
}

void SimulatedMachine::Do(const Order& order) {
  Task& task = TaskOf(order.job);
  switch (order.action) {
    case Action::kPause:
      TallyOf(order.job).was_paused = true;
      [[fallthrough]];
    case Action::kResume:
      task.stopped = order.action == Action::kPause;
      return;
    case Action::kPark:
    case Action::kBringBack:
    case Action::kSpill:
    case Action::kKillParked:
      return Move(order);
    case Action::kDivide:
    case Action::kDivideCompiler:
      task.is_divided = true;
      return;
    case Action::kForgetPart:
      return Forget(order.job);
    default:
      return Tell(order);
  }
}

void SimulatedMachine::Tell(const Order& order) {
  for (const JobId id : live_) {
    Task& task = TaskOf(id);
    if (task.host != order.job || !task.lives()) continue;
    task.stopped = order.action == Action::kSuspend;
    if (order.action < Action::kPassOn) continue;
    task.dies_at = Now() + kTimeToDie;
    task.dies_of = order.action == Action::kKill ? Exit::Cause::kKilled : Exit::Cause::kTerminated;
  }
}

void SimulatedMachine::Move(const Order& order) {
  Task& task = TaskOf(order.job);
  std::erase(at_disk_, order.job);
  task.moves.busy = order.action != Action::kKillParked;
  task.moves.folder = "a disk";
  task.move = order.action;
  task.left_to_move =
      order.action == Action::kBringBack ? task.moves.parked : std::min(order.size, task.Size());
  if (task.moves.busy) at_disk_.push_back(order.job);
}

void SimulatedMachine::UseDisk(Seconds time) {
  for (Bytes left = computer_.disk * time.count(); !at_disk_.empty();) {
    Task& task = TaskOf(at_disk_.front());
    JobTally& record = TallyOf(at_disk_.front());
    const Bytes part = std::min(left, task.left_to_move);
    left -= part;
    if (task.move == Action::kBringBack) {
      task.moves.parked -= part;
    } else {
      (task.move == Action::kPark ? task.moves.parked : task.moves.spilled) += part;
      (task.move == Action::kPark ? record.was_parked : record.spilled) = true;
      task.moves.moved += part;
      tally_.moved += part;
    }
    if ((task.left_to_move -= part) > Bytes()) return;
    task.moves.busy = false;
    at_disk_.erase(at_disk_.begin());
  }
}

std::optional<SpawnError> SimulatedMachine::Spawn(JobId job, Launch& launch) {
  const RecordedJob& recorded = jobs_[Index(job)];
  const int asked = TraitsOf(job).Threads(computer_.cores);
  const int threads = launch.threads > 0 ? std::min(asked, launch.threads) : asked;
  const JobRecord unit =
      WithThreads(Tuning(), {.peak = 1_GiB, .duration = 1s, .threads = asked}, threads);
  const auto cores = static_cast<int>(std::lround(recorded.cores * threads / asked));
  Task& task = TaskOf(job) = {&recorded,
                              unit.peak / 1_GiB,
                              1s / unit.duration,
                              recorded.cores > 0 ? std::max(cores, 1) : 0,
                              std::vector<Worker>(recorded.quirks.workers),
                              job};
  for (Worker& worker : task.workers) task.Advance(worker, 0s);
  live_.push_back(job);

  JobTally& record = tally_.jobs[Index(job)];
  record = {.attempts = record.attempts + 1,
            .started = Now(),
            .threads = threads,
            .was_paused = record.was_paused,
            .was_parked = record.was_parked};
  const auto running = std::ranges::count_if(
      live_, [this](JobId id) { return !TaskOf(id).exit && TaskOf(id).host == id; });
  tally_.most_running = std::max(tally_.most_running, static_cast<int>(running));
  for (const JobId other : live_) TallyOf(other).had_company |= running > 1;
  return std::nullopt;
}

bool SimulatedMachine::Wait(Seconds until) {
  while (Now() < until) {
    Advance(std::min(until, Now() + kLongestStep));
    if (EndTasks()) break;
  }
  return false;
}

// Stops early if a process ends.
void SimulatedMachine::Advance(Seconds until) {
  if (Now() < computer_.cold_until) {
    tally_.time = std::min(until, computer_.cold_until);
    return;
  }
  double runnable = 0;
  for (const JobId job : live_) runnable += TaskOf(job).Runnable();
  const double speed = computer_.cores / std::max<double>(runnable, computer_.cores);
  const auto speed_of = [&](const Task& task) {
    if (task.cores == 0) return 1.0;
    if (task.Whole() <= computer_.memory || computer_.disk == Bytes()) return speed;
    return speed / (1 + (1 / computer_.spill_speed - 1) * (Computer().disk / computer_.disk));
  };
  for (const JobId job : live_) {
    const Task& task = TaskOf(job);
    if (task.dies_at && !task.exit) until = std::min(until, *task.dies_at);
    if (!task.runs()) continue;
    for (const Worker& worker : task.workers) {
      const Seconds left = (task.job->duration() - worker.done) / (task.pace * speed_of(task));
      // A job of no length has ended already.
      if (worker.runs || worker.done == 0s) until = std::min<Seconds>(until, Now() + left + 1us);
    }
  }
  const Seconds step = until - std::exchange(tally_.time, until);
  for (const JobId job : live_) {
    Task& task = TaskOf(job);
    if (!task.runs()) continue;
    const Seconds own_time = step * speed_of(task);
    task.cpu += own_time * task.Runnable();
    for (Worker& worker : task.workers) task.Advance(worker, own_time);
  }
  UseDisk(step);
}

// Returns whether any has ended, by itself, by a signal or by the kernel's hand.
bool SimulatedMachine::EndTasks() {
  bool any = false;
  for (const JobId job : live_) {
    const Task& task = TaskOf(job);
    if (task.exit) continue;
    if (task.dies_at && *task.dies_at <= Now()) {
      End(job, DeathBy(task.dies_of));
    } else if (task.lives() && std::ranges::none_of(task.workers, &Worker::runs) &&
               (!task.is_divided || PartsOf(job).empty())) {
      const Seconds took = Now() - TallyOf(job).started;
      const Seconds timer = task.job->quirks.timer;
      End(job,
          {.code = timer > 0s && took > timer ? 1 : 0, .peak = task.job->peak() * task.size_scale});
    }
    any |= task.exit.has_value();
  }
  most_used_ = std::max(most_used_, std::min(Used(), computer_.memory));
  while (Used() > computer_.memory && !live_.empty()) {
    const JobId victim =
        std::ranges::max(live_, {}, [this](JobId job) { return TaskOf(job).Size(); });
    if (TaskOf(victim).Size() == Bytes()) break;
    ++tally_.kernel_kills;
    const JobId host = TaskOf(victim).host;
    for (const JobId part : PartsOf(host)) End(part, DeathBy(Exit::Cause::kKilled));
    End(host, DeathBy(Exit::Cause::kKilled));
    any = true;
  }
  return any;
}

void SimulatedMachine::End(JobId job, Exit exit) {
  Task& task = TaskOf(job);
  TallyOf(job).finished = Now();
  if (!exit.succeeded()) tally_.redone += task.cpu;
  std::erase(at_disk_, job);
  exit.moves = task.moves = {.moved = task.moves.moved};
  task.exit = std::move(exit);
}

std::optional<Exit> SimulatedMachine::Collect(JobId job) { return TaskOf(job).exit; }

void SimulatedMachine::Forget(JobId job) { std::erase(live_, job); }

}  // namespace headroom::sim
