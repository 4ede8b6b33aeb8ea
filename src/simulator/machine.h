// A Machine made of arithmetic: cores, a disk, a memory limit and a kernel that kills at it, on
// simulated time. It has no page cache. The governor that runs on it is the real one.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "governor/machine.h"
#include "governor/tuning.h"
#include "simulator/recording.h"
#include "toolchain/command.h"

namespace headroom::sim {

// Memory that something else takes for a while.
struct Intrusion {
  Bytes size;
  Seconds from{};
  Seconds until = Seconds::max();
};

struct Computer {
  int cores = 2;
  Bytes memory;
  int max_jobs = 2;
  std::vector<Quota> pools{};  // For the recording's, in order of their names.
  std::vector<Intrusion> intrusions{};
  // Until then jobs only wait for the disk, as they do for their compiler in a fresh container.
  Seconds cold_until{};
  // What a sample takes for each job that computes, since the watcher shares the cores with them.
  Seconds look_per_job{};
  Bytes seeming_memory{};    // If set, a namespace hides the limit and this is all that shows.
  bool group_kill = false;   // The kernel's first kill takes everything.
  Bytes disk = 500_MiB;      // A second. With zero, nothing can be parked or spilled.
  double spill_speed = 0.4;  // Of a job that is larger than the memory, with that default disk.
  Tuning tuning{};
};

struct JobTally {
  int attempts = 0;
  Seconds started{};  // The last attempt.
  Seconds finished{};
  int threads = 1;
  bool was_paused = false;
  bool was_parked = false;
  bool had_company = false;  // In the last attempt.
  bool spilled = false;      // Likewise.
};

struct Tally {
  bool finished = false;
  Seconds time{};
  int evictions = 0;
  int kernel_kills = 0;
  Seconds redone{};  // Processor time thrown away.
  Bytes moved;       // To disk.
  int most_running = 0;
  std::vector<JobTally> jobs;
  std::vector<Shortfall> shortfalls;
};

// A JobId is an index into `jobs`.
class SimulatedMachine : public Machine {
 public:
  SimulatedMachine(const Computer& computer, std::span<const RecordedJob> jobs);

  Seconds Now() override { return tally_.time; }
  double Cores() override { return computer_.cores; }
  void Look(std::span<const JobId> asked, Sample& sample) override;
  uint64_t KernelKills() override { return tally_.kernel_kills; }
  void Do(const Order& order) override;

  std::optional<SpawnError> Spawn(JobId job, Launch& launch) override;
  bool Wait(Seconds until) override;
  std::optional<Exit> Collect(JobId job) override;
  bool IsGone(JobId job) override { return TaskOf(job).exit.has_value(); }
  void Forget(JobId job) override;

  const Tally& tally() const { return tally_; }
  const CommandTraits& TraitsOf(JobId job) const { return traits_[Index(job)]; }

 private:
  struct Worker {
    Seconds done{};    // Of the recorded time.
    size_t point = 0;  // The one of the curve that it is heading for.
    Bytes size;
    bool runs = true;
  };

  // One attempt at a job, or a part of one.
  struct Task {
    const RecordedJob* job = nullptr;
    double size_scale = 1;  // These three follow from the threads that it was given.
    double pace = 1;
    int cores = 1;
    std::vector<Worker> workers;
    JobId host{};  // Itself, unless it is a part.
    bool is_divided = false;
    bool stopped = false;
    Seconds cpu{};
    MoveProgress moves;
    Action move = Action::kPark;  // While it is busy with one.
    Bytes left_to_move;
    std::optional<Seconds> dies_at;
    Exit::Cause dies_of{};
    std::optional<Exit> exit;

    bool lives() const { return !dies_at && !exit; }
    bool runs() const { return lives() && !stopped && !moves.busy && moves.parked == Bytes(); }
    void Advance(Worker& worker, Seconds time) const;
    Bytes Whole() const;
    Bytes Size() const { return std::max(Whole() - moves.parked - moves.spilled, Bytes()); }
    int Runnable() const;
  };

  Task& TaskOf(JobId job) { return tasks_[Index(job)]; }
  JobTally& TallyOf(JobId job) { return tally_.jobs[Index(TaskOf(job).host)]; }
  std::vector<JobId> PartsOf(JobId job);
  void SplitParts(JobId job, Sample& sample);
  void Move(const Order& order);
  void Tell(const Order& order);
  Bytes Used();
  void Advance(Seconds until);
  void UseDisk(Seconds time);
  bool EndTasks();
  void End(JobId job, Exit exit);

  const Computer& computer_;
  std::span<const RecordedJob> jobs_;
  std::vector<CommandTraits> traits_;
  std::deque<Task> tasks_;      // Those of the jobs, and then all parts there have been.
  std::vector<JobId> live_;     // Oldest first.
  std::vector<JobId> at_disk_;  // It serves one at a time, in this order.
  Bytes most_used_;
  Tally tally_;
};

}  // namespace headroom::sim
