// The governor's decisions. The core reads no clock, file or process: it is told of samples and
// events, moves each job from state to state, and leaves commands to carry out and notices to
// deliver.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "governor/estimates.h"
#include "governor/line.h"
#include "governor/queue.h"
#include "governor/report.h"

namespace headroom {

struct GovernorSettings {
  bool enabled = true;  // When false, jobs are only run: nothing is watched, held back or rerun.
  int max_jobs = 1;     // For planning and reports. The client enforces it.
  std::vector<Quota> pools;  // By PoolId; empty where a pool has no memory limit.
  bool moves_work = true;    // False if parking is already known not to.
  std::string budget_origin;
  bool explain = false;
  Tuning tuning;
};

// How an attempt ended. All of its processes that could still write are gone.
struct Outcome {
  JobId job{};
  Exit exit;
  bool withdrawn = false;  // It does not count: undo what it wrote, and offer the job again.
  bool cut_short = false;  // It failed for good for lack of memory: undo what it wrote.
  bool bus_error = false;
  JobMemory memory;
};

// What the machine is to do to a job's processes.
struct Command {
  enum class Kind : uint8_t { kPause, kResume, kSignal, kDivide, kForgetPart };

  JobId job;
  Kind kind;
  int signal = 0;
  Division division{};
};

struct MoveToOrder {
  JobId job;
  Move move;
  Bytes amount{};
};

class Core {
 public:
  Core(const GovernorSettings& settings, double cores);

  void Add(JobId id, JobSpec spec);
  void Offer(JobId id);

  // `preferred`, if memory is so plentiful that nothing need be weighed. Otherwise ask Choose,
  // after a fresh sample.
  const Job* ChooseFreely(JobId preferred);
  const Job* Choose(JobId preferred);
  // The client's own limits allow no start, or it has nothing to offer.
  void StopWaiting();
  // Fills in how the job that was chosen is to be run.
  void Prepare(JobId id, Launch& launch) const;
  void Started(Seconds now, JobId id, const Launch& launch, uint64_t kernel_kills);
  void Describe(JobId id, JobSpec spec);  // Of a part.

  // Its jobs are those of now().running, and it was `due` and complete at those times.
  void Observe(const Sample& sample, Seconds due, Seconds taken);
  // `has_alarm` says that the machine keeps watch in between, as NextAlarm asks.
  Seconds NextSample(bool has_alarm) const;
  Alarm NextAlarm() const;
  // Everything was stopped since the last sample, and has been let go again.
  void WasSuspended(Seconds now);

  // The command has ended. Unless the job is then ending, nothing of it need be waited for.
  void Exited(Seconds now, JobId id, const Exit& exit, const OutputSigns& signs,
              uint64_t kernel_kills);
  void Conclude(Seconds now, Outcome& outcome);
  // No attempt counts any more. `signalled` says that all have been told to end.
  void Stop(bool signalled);
  // Ends the parts that depend on us, since they are paused or have memory on disk.
  void EndHeldParts(int signal);
  void ExpectEnd() { now_.is_ending = true; }

  const Situation& now() const { return now_; }
  const Job& job(JobId id) const { return jobs_.at(id); }
  bool is_holding() const { return hold_ != Hold::kNone; }
  // Whether a job is held, and enough may have changed to ask again.
  bool MayAdmitNow() const { return is_holding() && now_.now >= hold_until_ && !WaitsForCore(); }
  // What other instances need to know of us.
  Claim OwnClaim() const;
  std::vector<Command> TakeCommands() { return std::exchange(commands_, {}); }
  std::vector<MoveToOrder> TakeMoves() { return std::exchange(moves_, {}); }
  // Notices point into parts, which are therefore kept until those have been delivered.
  std::vector<JobId> TakeEndedParts() { return std::exchange(ended_parts_, {}); }
  void Erase(JobId part) { jobs_.erase(part); }
  Report& report() { return report_; }
  MemorySummary Summary() const;

 private:
  // In core.cc: from offer to start, and each sample.
  bool WouldOverfill();
  bool WaitsForCore() const { return hold_ == Hold::kCores && *binds_ && CoresAreBusy(now_); }
  bool IsPlentifulFor(const Job& job) const;
  Bytes LargestProcess() const;  // Of any job, at the last sample.
  void FindKernelsVictim(const Sample& sample);
  void Apply(const Measure& measure);
  void Resume(Job& job);
  void End(Seconds now, Job& job, int signal);
  void HurryEnding(Job& job);

  // In ladder.cc: what an attempt teaches, and how the job runs next.
  JobRecord RecordOf(const Job& job, bool lower_bound) const;
  JobRecord GuardedRecordOf(const Job& job) const;
  void NoteGrowth(Job& job);
  void ConcludeFinished(Seconds now, Job& job, Outcome& outcome);
  void ConcludeDeath(Job& job, Outcome& outcome);
  Bytes StrangersAtDeath(const Job& job);
  Shortfall ShortfallOf(const Job& job, Bytes strangers) const;
  bool SetAllAside();
  bool ClimbLadder(Job& job, bool crowded, int& fewer_threads);

  // In parts.cc: the processes of a job that are governed one by one.
  void Divide(Job& job, Division division);
  void AdoptParts(const Sample& sample);
  bool MustJoinLine(const Job& part) const;
  void AddUpParts(const Sample& sample);
  void NoteIdlePart(Job& part);
  // Those that have ended, or with a `host` all of its own.
  void ConcludeParts(const Job* host);
  void ConcludePart(Job& part);

  // In moving.cc: parking and spilling.
  bool IsTooLarge(const Job& job) const;
  void Order(Job& job, Move move, Bytes amount);
  void FollowMoves(Job& job);
  void BlameDisk(Seconds now, Job& job, const MoveProgress& moves);
  void ConcludeSpilled(Job& job);

  Situation now_;
  std::string budget_origin_;
  RoomTracker room_{now_.tuning};
  Report report_;
  std::unordered_map<JobId, Job> jobs_;
  std::unordered_map<std::string, Kind> kinds_;
  Queue queue_;
  std::vector<Command> commands_;
  std::vector<JobId> ended_parts_;
  bool has_divided_ = false;  // Since the last sample.
  Seconds stirred_at_{};      // When a job last ended, or a part came or was let go on.
  std::vector<MoveToOrder> moves_;
  Bytes wanted_;  // As in Relief.

  // Once memory has bound, the client's order is given up and no more jobs run than keep the cores
  // busy. Unset until the first job is chosen.
  std::optional<bool> binds_;
  Hold hold_ = Hold::kNone;
  Seconds hold_until_{};
  const Job* chosen_ = nullptr;  // The one that is held, or else that is about to start.
  Promise promise_;
  bool stopping_ = false;
  bool signalled_ = false;

  size_t most_running_ = SIZE_MAX;  // Lowered when jobs cannot fork.
  Seconds most_running_set_at_{};
  std::optional<Seconds> kernel_killed_at_;
  Bytes largest_process_;  // Just before that.
};

}  // namespace headroom
