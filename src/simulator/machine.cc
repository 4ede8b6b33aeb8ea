#include "simulator/machine.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "governor/estimates.h"

namespace headroom::sim {
namespace {

constexpr Seconds kLongestStep = 200ms;
constexpr Seconds kTimeToDie = 20ms;

double ShareAt(const Job& job, double progress) {
  const Outline& curve = job.curve;
  if (progress >= 1) return 0;
  double position = progress * static_cast<double>(curve.size() - 1);
  if (!job.places.empty()) {
    const auto next = std::upper_bound(job.places.begin(), job.places.end(), progress);
    position = static_cast<double>(next - job.places.begin()) -
               (*next - progress) / (*next - *std::prev(next));
  }
  const size_t left = std::min(static_cast<size_t>(position), curve.size() - 2);
  return curve[left] + (curve[left + 1] - curve[left]) * (position - static_cast<double>(left));
}

}  // namespace

Bytes SimulatedMachine::Task::SizeOf(const Worker& worker) const {
  return exit ? Bytes() : peak * worker.share;
}

Bytes SimulatedMachine::Task::Whole() const {
  Bytes size;
  for (const Worker& worker : workers) size += SizeOf(worker);
  return size;
}

int SimulatedMachine::Task::Runnable() const {
  if (!runs() || job->waits) return 0;
  return cores * static_cast<int>(std::ranges::count_if(workers, &Worker::runs));
}

SimulatedMachine::SimulatedMachine(const Computer& computer, std::span<const Job> jobs)
    : computer_(computer), jobs_(jobs), tasks_(jobs.size()) {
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
    if (!worker.runs()) continue;
    sample.found.push_back({JobId(tasks_.size()), job, "worker"});
    live_.push_back(JobId(tasks_.size()));
    tasks_.push_back(
        {task.job, task.peak, task.duration, task.cores, {worker}, job, false, task.stopped});
  }
}

void SimulatedMachine::Look(std::span<const JobId> asked, Sample& sample) {
  sample.found.clear();
  for (const JobId job : asked) SplitParts(job, sample);
  std::vector<JobId> jobs(asked.begin(), asked.end());
  for (const FoundPart& part : sample.found) jobs.push_back(part.id);
  const Bytes limit = std::max(computer_.seeming_memory, computer_.memory);
  const Bytes used = Used();
  sample.now = Now();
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
    usage.size = task.Size();
    usage.moves = task.moves;
    usage.cpu = usage.user_cpu = task.cpu;
    usage.runnable = cold ? 0 : task.Runnable();
    usage.in_io = cold || task.moves.spilled > Bytes() ? 1 : 0;
    usage.alive = !task.exit;
    usage.has_outsiders = task.job->traits.venue == Venue::kLocalServer;
    usage.processes.clear();
    for (int pid = 1; usage.alive && pid <= std::ssize(task.workers); ++pid) {
      const Worker& worker = task.workers[pid - 1];
      if (worker.progress >= 1) continue;
      usage.processes.push_back({.pid = pid, .size = task.SizeOf(worker)});
    }
  }
  Seconds done = Now();
  for (const Usage& usage : sample.jobs) done += computer_.look_per_job * usage.runnable;
  while (Now() < done) Wait(done, {});
}

void SimulatedMachine::Signal(JobId job, int signal) {
  for (const JobId id : live_) {
    Task& task = TaskOf(id);
    if (task.host != job || !task.lives()) continue;
    task.stopped = signal == SIGSTOP;
    if (signal == SIGSTOP || signal == SIGCONT) continue;
    task.dies_at = Now() + kTimeToDie;
    task.dies_of = signal;
  }
}

void SimulatedMachine::Pause(JobId job) { TaskOf(job).stopped = TallyOf(job).was_paused = true; }

void SimulatedMachine::MoveMemory(JobId job, Move move, Bytes amount) {
  Task& task = TaskOf(job);
  std::erase(at_disk_, job);
  task.moves.busy = move != Move::kKillParked;
  task.moves.folder = "the simulated disk";
  task.move = move;
  task.left_to_move = move == Move::kBringBack ? task.moves.parked : std::min(amount, task.Size());
  if (task.moves.busy) at_disk_.push_back(job);
}

void SimulatedMachine::UseDisk(Seconds time) {
  for (Bytes left = computer_.disk * time.count(); !at_disk_.empty();) {
    Task& task = TaskOf(at_disk_.front());
    JobTally& record = TallyOf(at_disk_.front());
    const Bytes part = std::min(left, task.left_to_move);
    left -= part;
    if (task.move == Move::kBringBack) {
      task.moves.parked -= part;
    } else {
      (task.move == Move::kPark ? task.moves.parked : task.moves.spilled) += part;
      (task.move == Move::kPark ? record.was_parked : record.spilled) = true;
      task.moves.moved += part;
      tally_.moved += part;
    }
    if ((task.left_to_move -= part) > Bytes()) return;
    task.moves.busy = false;
    at_disk_.erase(at_disk_.begin());
  }
}

int SimulatedMachine::Spawn(JobId job, Launch& launch) {
  const Job& model = jobs_[Index(job)];
  int threads = model.traits.Threads(computer_.cores);
  if (launch.threads > 0) threads = std::min(threads, launch.threads);
  const JobRecord truth = WithThreads(
      Tuning(), {.peak = model.peak, .duration = model.duration, .threads = model.measured_threads},
      threads);
  const auto cores = std::lround(model.measured_cores * threads / model.measured_threads);
  TaskOf(job) = {&model,
                 truth.peak,
                 truth.duration,
                 std::max(static_cast<int>(cores), 1),
                 std::vector<Worker>(model.workers, {.share = ShareAt(model, 0)}),
                 job};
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
  return 0;
}

std::optional<size_t> SimulatedMachine::Wait(Seconds until, std::span<const int> /*wakers*/) {
  while (Now() < until) {
    Advance(std::min(until, Now() + kLongestStep));
    if (EndTasks()) break;
  }
  return std::nullopt;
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
    if (task.Whole() <= computer_.memory || computer_.disk == Bytes()) return speed;
    return speed / (1 + (1 / computer_.spill_speed - 1) * (Computer().disk / computer_.disk));
  };
  const auto length = [&](const Task& task) {
    return task.duration / (task.job->waits ? 1 : speed_of(task));
  };
  for (const JobId job : live_) {
    const Task& task = TaskOf(job);
    if (task.dies_at && !task.exit) until = std::min(until, *task.dies_at);
    for (const Worker& worker : task.workers) {
      if (!task.runs() || !worker.runs()) continue;
      until = std::min<Seconds>(until, Now() + length(task) * (1 - worker.progress) + 1us);
    }
  }
  const Seconds step = until - std::exchange(tally_.time, until);
  for (const JobId job : live_) {
    Task& task = TaskOf(job);
    task.cpu += step * speed_of(task) * task.Runnable();
    for (Worker& worker : task.workers) {
      if (!task.runs() || !worker.runs()) continue;
      worker.progress += step / length(task);
      worker.share = ShareAt(*task.job, worker.progress);
    }
  }
  UseDisk(step);
}

// Returns whether any has ended, by itself, by a signal or by the kernel's hand.
bool SimulatedMachine::EndTasks() {
  bool any = false;
  for (const JobId job : live_) {
    const Task& task = TaskOf(job);
    const auto is_done = [](const Worker& worker) { return worker.progress >= 1; };
    if (task.exit) continue;
    if (task.dies_at && *task.dies_at <= Now()) {
      End(job, {.signal = task.dies_of});
    } else if (task.lives() && std::ranges::all_of(task.workers, is_done) &&
               (!task.is_divided || PartsOf(job).empty())) {
      const Seconds took = Now() - TallyOf(job).started;
      End(job, {.code = task.job->timer > 0s && took > task.job->timer ? 1 : 0, .peak = task.peak});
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
    for (const JobId part : PartsOf(host)) End(part, {.signal = SIGKILL});
    End(host, {.signal = SIGKILL});
    any = true;
  }
  return any;
}

void SimulatedMachine::End(JobId job, Exit exit) {
  Task& task = TaskOf(job);
  TallyOf(job).finished = Now();
  for (const Worker& worker : task.workers) {
    if (!exit.succeeded()) {
      tally_.redone += task.job->duration * task.job->measured_cores * worker.progress;
    }
  }
  std::erase(at_disk_, job);
  exit.moves = task.moves = {.moved = task.moves.moved};
  task.exit = std::move(exit);
}

std::optional<Exit> SimulatedMachine::Collect(JobId job) { return TaskOf(job).exit; }

void SimulatedMachine::Forget(JobId job) { std::erase(live_, job); }

}  // namespace headroom::sim
