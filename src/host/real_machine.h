// The machine that we run on: jobs are processes, and limits are those of cgroups and /proc.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "governor/machine.h"
#include "host/job_processes.h"
#include "host/suspension.h"
#include "platform/brake.h"
#include "platform/directory.h"
#include "platform/fuse.h"
#include "platform/isolation.h"
#include "platform/ledger.h"
#include "platform/orphan_killer.h"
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
  void Do(const Order& order) override;
  bool SetAlarm(const Alarm& alarm) override;
  void Publish(const Claim& claim) override;
  void Wake(Side side) override;
  bool TakeSuspension() override { return suspension_ != nullptr && suspension_->Take(); }
  void Suspend() override { SuspendSelf(); }
  bool Doze(Seconds until) override;

  bool StartWatcher(const std::function<void()>& watch) override;
  void JoinWatcher() override { watcher_.Join(); }
  void Exclusively(const std::function<void(bool)>& decide) override;
  std::optional<SpawnError> Spawn(JobId job, Launch& launch) override;
  bool Wait(Seconds until) override;
  void DiscardOutput(JobId job) override;
  std::optional<Exit> Collect(JobId job) override;
  bool IsGone(JobId job) override;
  void Forget(JobId job) override;

  // Call this before the watcher starts. `suspension` must outlive us.
  void HeedSuspension(Suspension& suspension) { suspension_ = &suspension; }
  // Wait also ends when one of these descriptors is readable.
  void WakeClientFor(std::span<const int> descriptors);
  void SetSignalToPassOn(int signal) { passed_on_ = signal; }
  const std::vector<std::string>& child_settings() const { return child_settings_; }
  bool sees_processes() { return processes_.trees().available(); }
  Result<> CheckParking();
  void WaitForFuse();  // If there is one, until it can take a blow.
  pid_t FusePid();     // Zero if there is none.
  Errand ErrandOfPart(JobId part);

 private:
  struct Child {
    explicit Child(int directory) : output(directory) {}

    Process process;
    OutputBuffer output;
    std::chrono::system_clock::time_point spawned_at = std::chrono::system_clock::now();
    std::atomic<bool> was_ended = false;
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
  const std::shared_ptr<OrphanKiller> killer_ = OrphanKiller::Share();
  Suspension* suspension_ = nullptr;
  std::atomic<int> passed_on_ = 0;
  std::vector<int> clients_descriptors_;
  std::optional<Waker> client_waker_;  // These two are set if there is a watcher.
  std::optional<Waker> watcher_waker_;
  Poller poller_;
  Poller watchers_poller_;
  Thread watcher_;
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
