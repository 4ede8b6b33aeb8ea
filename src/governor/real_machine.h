// The machine that we run on: jobs are processes, and limits are those of cgroups and /proc.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "governor/job.h"
#include "governor/job_processes.h"
#include "governor/machine.h"
#include "platform/brake.h"
#include "platform/directory.h"
#include "platform/fuse.h"
#include "platform/guardian.h"
#include "platform/isolation.h"
#include "platform/poller.h"
#include "platform/process.h"
#include "platform/sensor.h"
#include "platform/signals.h"
#include "toolchain/command.h"

namespace headroom {

// Our environment, and the files of `directory`, which must outlive the result.
Surroundings SurroundingsIn(const Directory& directory);

class RealMachine final : public Machine {
 public:
  // Commands run in `directory`. `listener` is warned now of a setting that cannot be had.
  RealMachine(const Directory& directory, const MemorySettings& settings, MemoryListener& listener);

  Seconds Now() override;
  double Cores() override;
  void Look(std::span<const JobId> jobs, Sample& sample) override;
  uint64_t KernelKills() override;
  void Signal(JobId job, int signal) override;
  void Pause(JobId job) override;
  void Resume(JobId job) override;
  void Divide(JobId job, Division division) override;
  void ForgetPart(JobId part) override;
  bool SetAlarm(const Alarm& alarm) override;
  void AddBells(Poller& poller) override;
  void MoveMemory(JobId job, Move move, Bytes amount) override;
  void Publish(const Claim& claim) override;
  void Suspend() override { SuspendSelf(); }

  void Exclusively(const std::function<void(bool)>& decide) override;
  int Spawn(JobId job, Launch& launch) override;
  std::optional<size_t> Wait(Seconds until, std::span<const int> wakers) override;
  void CloseOutput(JobId job) override;
  std::optional<Exit> Collect(JobId job) override;
  bool IsGone(JobId job) override;
  void Forget(JobId job) override;

  const std::vector<std::string>& child_settings() const { return child_settings_; }
  bool sees_processes() { return processes_.trees().available(); }
  Result<> CheckParking();
  void WaitForFuse();  // If there is one, until it can take a blow.
  Errand ErrandOfPart(JobId part);

 private:
  struct Child {
    explicit Child(int directory) : output(directory) {}

    Process process;
    OutputBuffer output;
    std::chrono::system_clock::time_point spawned_at = std::chrono::system_clock::now();
    bool was_ended = false;
    std::set<int> nvcc_pids;  // It leaves files behind when it is ended.
  };

  void Isolate(MemoryListener& listener);
  Supply ReadSupply();
  void AddOthers(std::span<const Peer> peers, Sample& sample) const;
  void NoteNvccs(std::span<const JobId> jobs, const Sample& sample);
  void KeepFuse(Bytes size);

  const Directory& directory_;
  Quota quota_;
  std::vector<std::string> child_settings_;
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
  JobProcesses processes_{disk_};
  std::unordered_map<JobId, std::unique_ptr<Child>> children_;
  Bytes fuse_size_;
  uint64_t fuses_killed_ = 0;
  uint64_t kills_at_fuse_ = 0;  // When it was started.
  Bytes use_;                   // At the last sample.
  bool is_machine_ = false;
  bool others_wait_ = false;
  Claim published_;
  const Waker bell_;
  std::optional<Brake> brake_;  // From when the limit is first within reach.
  std::unique_ptr<Fuse> fuse_;
  Bytes limit_ = Bytes::Unlimited();
  Bytes budget_ = Bytes::Unlimited();
  std::vector<std::thread::id> resident_threads_;
};

}  // namespace headroom
