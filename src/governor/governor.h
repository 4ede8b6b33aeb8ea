// Keeps a set of jobs within memory. The client decides what is ready, how many may run, and what a
// finished job means. The governor decides which may start, and watches them from then on.
//
//   governor.Add(id, spec);       // For each job that the build may run.
//   governor.Offer(id);           // When it is ready.
//   while (const auto id = governor.Admit(first_in_line)) governor.Start(*id, launch);
//   if (const auto outcome = governor.Wait()) ...;
//
// All of this is called from one thread, which also takes in the jobs' output and is given the
// listener's events. Sampling, pausing and parking go on in a thread of the governor's own, the
// watcher, whatever the client is doing meanwhile. Without one, as on a simulated machine, Wait
// takes the watcher's turns too.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "base/result.h"
#include "governor/core.h"

namespace headroom {

class Governor {
 public:
  Governor(Machine& machine, const GovernorSettings& settings, Client client);
  ~Governor();  // Kills whatever still runs.

  // Starts the watcher, if the system allows one more thread.
  void WatchInBackground();

  void Add(JobId id, JobSpec spec);
  void Offer(JobId id);

  // The offered job that may start now. Where only one job runs at a time, or memory is not
  // governed, that can only be `first`. Asking commits to nothing. There can be none even with no
  // job running, while others hold the memory.
  std::optional<JobId> Admit(JobId first);
  // Runs an offered job. False if the system is out of descriptors, processes or memory while other
  // jobs run: it then stays offered, and none is admitted until one has ended.
  Result<bool> Start(JobId id, Launch launch);
  // Says what a part is, once Client::part_found has told of it. The name is copied.
  void Describe(JobId part, JobSpec spec);

  // Waits for an attempt to end. Returns nothing when the machine has something else for the
  // client, when Admit may have a new answer, or after `longest`.
  std::optional<Outcome> Wait(Seconds longest = 1s);

  // Gives up the build: tells the jobs to end, if `how` is set, and discards their output. They
  // stay governed, and Wait reports each when it is gone. A console job may be spared, if it has
  // been told by the terminal.
  void Stop(std::optional<Action> how, bool spare_console);

  // The rest are for a job that is this process's descendants, whose end only the client sees.
  void ExpectEnd();     // It has been told to stop, so nothing may keep it from doing so.
  void WasContinued();  // Somebody has continued its processes, those that we paused too.
  void EndHeldParts();
  // Whether any part is paused, or at work with memory on disk. Looks afresh.
  bool HoldsParts();
  void Finish(JobId id, Exit exit);  // Wait then reports it.

  size_t running() const { return open_.size(); }
  MemorySummary Summary();

 private:
  // What the client's thread keeps of an attempt until it is handed over.
  struct OpenAttempt {
    Outcome outcome;
    bool narrowed = false;
    bool exited = false;
    std::optional<Exit> told{};  // By Finish.
  };

  void Watch();
  void SuspendIfAsked();
  // These need `mutex_`.
  void TakeSample(Seconds due = Seconds::max());
  void Act();
  Seconds NextSample() const { return core_.NextSample(has_alarm_); }
  bool AnyIsEnding() const;

  std::optional<Outcome> Collect();
  bool Settle(OpenAttempt& open, bool exits_now, bool is_gone);
  void Deliver();

  Machine& machine_;
  Client client_;
  const bool enabled_;

  // The client's thread alone uses these.
  std::vector<OpenAttempt> open_;  // Oldest first.
  bool asked_ = false;             // Admit was called since the last Wait.
  bool exhausted_ = false;         // The system will start no more until a job ends.

  std::mutex spawning_;  // Keeps a suspension from missing a job that is being started.
  std::mutex mutex_;     // Guards the rest. It is never held while waiting.
  Core core_;
  Sample sample_;
  std::vector<JobId> sampled_;
  std::optional<JobId> console_;  // The job that last had the terminal.
  bool sample_is_stale_ = false;  // A job has ended since.
  bool has_news_ = false;         // Admit may have a new answer.
  bool has_alarm_ = false;
  bool has_watcher_ = false;
  Seconds watcher_sleeps_until_{};
  bool closing_ = false;
};

}  // namespace headroom
