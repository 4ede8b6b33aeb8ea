// The real machine, for jobs that are not our children. A job is either a shim at the far end of a
// connection, which starts its compiler when we say, or a process that the hook has missed.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "governor/real_machine.h"
#include "governor/tuning.h"
#include "guard/protocol.h"
#include "platform/local_socket.h"
#include "platform/waker.h"

namespace headroom {

// The variables and the folder of the command that is offered. Both must outlive the result.
Surroundings SurroundingsOf(const Message& offer, const Directory& any);

class ShimMachine final : public RealMachine {
 public:
  // What a shim has said that is for the client to answer.
  struct Call {
    JobId job;
    enum : uint8_t { kOffers, kAsksToSpeak, kLeaves } what;
  };

  ShimMachine(const Directory& directory, const MemorySettings& settings, MemoryListener& listener,
              const Tuning& tuning);

  JobId AddShim(Connection shim);
  JobId AddMissed(pid_t pid);
  // When the job is not running. A shim that has not been told to finish then goes on without us.
  void Remove(JobId job);

  // Readable when TakeCalls or ShouldSearch may have something new.
  void AddDescriptors(std::vector<int>& descriptors) const;
  std::vector<Call> TakeCalls();
  // Whether memory that no job accounts for has grown, or it is time to look all the same.
  bool ShouldSearch();

  const Message& offer(JobId job) const { return parties_.at(job).offer; }
  // Of the shim, or the missed process.
  pid_t pid(JobId job) const { return parties_.at(job).pid; }
  bool IsMissed(pid_t pid) const;
  bool CanRunAgain(JobId job) const;
  bool WasPaused(JobId job);
  void Tell(JobId job, const Message& message) const;
  // Removes what the last attempt wrote of its output, which the build tool would take for whole.
  void DiscardOutput(JobId job) const;
  // Leaves every job to itself. Collect then reports each as ended, and none is signalled again.
  void LetGo();

  void Look(std::span<const JobId> jobs, Sample& sample) override;
  void Signal(JobId job, int signal, int pid) override;
  int Spawn(JobId job, Launch& launch) override;
  std::optional<size_t> Wait(Seconds until, std::span<const int> wakers) override;
  std::optional<Exit> Collect(JobId job) override;
  bool IsGone(JobId job) override { return let_go_ || RealMachine::IsGone(job); }
  void Forget(JobId job) override;

 private:
  struct Party {
    Connection shim;  // Not open for a missed process.
    pid_t pid = 0;
    bool missed = false;
    Message offer;
    bool was_paused = false;

    // Of the latest attempt.
    struct {
      bool running = false;
      bool started = false;  // We know its process.
      bool paused = false;
      bool evicted = false;
      bool over = false;  // A missed process has ended, or has started another.
      std::optional<Message> end;
      std::optional<FileInfo> old_output;
    } attempt;
  };

  void Hear(JobId job, Party& party, std::vector<Call>& calls);
  std::string OutputPath(const Party& party) const;

  const Directory& directory_;
  const Tuning tuning_;
  const Waker search_waker_;
  std::atomic<bool> should_search_ = false;
  uint32_t next_id_ = 0;
  Poller poller_;

  // The watcher's, like Look.
  Seconds searched_at_{};
  Bytes least_unexplained_ = Bytes::Unlimited();

  // Only the client's thread changes the map, a connection or `let_go_`, and it holds this then.
  mutable std::mutex parties_mutex_;
  std::map<JobId, Party> parties_;
  bool let_go_ = false;
};

}  // namespace headroom
