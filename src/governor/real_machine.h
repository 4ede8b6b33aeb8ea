// The machine that we run on: jobs are processes, and limits are those of cgroups and /proc.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "governor/job.h"
#include "governor/machine.h"
#include "platform/directory.h"
#include "platform/guardian.h"
#include "platform/isolation.h"
#include "platform/poller.h"
#include "platform/process.h"
#include "platform/sensor.h"
#include "toolchain/command.h"

namespace headroom {

// Our environment, and the files of `directory`, which must outlive the result.
Surroundings SurroundingsIn(const Directory& directory);

// Which jobs can be run under `headroom run`, with these settings and in our environment.
Guarding GuardingWith(const MemorySettings& settings);

class RealMachine : public Machine {
 public:
  // Commands run in `directory`. `listener` is warned now of a setting that cannot be had.
  RealMachine(const Directory& directory, const MemorySettings& settings, MemoryListener& listener);

  Seconds Now() override;
  double Cores() override;
  void Look(std::span<const JobId> jobs, Sample& sample) override;
  uint64_t KernelKills() override;
  void Signal(JobId job, int signal, int pid) override;
  void MoveMemory(JobId job, Move move, Bytes amount) override;
  void Publish(const Claim& claim) override;
  void Suspend() override { SuspendSelf(); }

  void Exclusively(const std::function<void(bool)>& decide) override;
  int Spawn(JobId job, Launch& launch) override;
  std::optional<size_t> Wait(Seconds until, std::span<const int> wakers) override;
  void CloseOutput(JobId job) override { children_.at(job)->process.CloseOutput(); }
  std::optional<Exit> Collect(JobId job) override;
  bool IsGone(JobId job) override;
  void Forget(JobId job) override;

  const std::vector<std::string>& child_settings() const { return child_settings_; }
  bool IsPeer(pid_t pid);  // Whether that is another instance, as of the last sample.

 protected:
  // For a job that is not our child: from now on it is `root`, which may be zero, and all below.
  void Follow(JobId job, pid_t root, bool leads_group);
  Exit Describe(JobId job, const ExitStatus& status, std::string output);

 private:
  struct Child {
    explicit Child(int directory) : output(directory) {}

    Process process;
    OutputBuffer output;
    TreeId tree{};
    std::chrono::system_clock::time_point spawned_at = std::chrono::system_clock::now();
    std::unique_ptr<Mover> mover;  // From its first order on.
    bool was_ended = false;
    std::set<int> nvcc_pids;  // It leaves files behind when it is ended.
  };

  void Isolate(MemoryListener& listener);
  void AddOthers(std::span<const JobId> jobs, Sample& sample);

  const Directory& directory_;
  Quota quota_;
  std::vector<std::string> child_settings_;
  std::string guard_program_;
  bool may_move_;
  ScratchDisk disk_;
  std::unique_ptr<Isolation> isolation_;
  std::optional<std::vector<int>> handled_signals_;  // As of the first command.
  const std::shared_ptr<Guardian> guardian_ = Guardian::Share();
  Poller poller_;
  std::atomic<bool> has_company_ = false;

  std::mutex mutex_;  // For the rest. Only the client's thread adds and removes children.
  std::optional<Sensor> sensor_;
  std::unique_ptr<Ledger> ledger_;
  std::vector<pid_t> peers_;
  ProcessTrees trees_;
  std::unordered_map<JobId, std::unique_ptr<Child>> children_;
  std::vector<std::unique_ptr<Mover>> retired_;  // For processes that have outlived their jobs.
  Bytes limit_ = Bytes::Unlimited();
  Bytes budget_ = Bytes::Unlimited();
  std::vector<std::thread::id> resident_threads_;
};

}  // namespace headroom
