// Moves each job from state to state. The core reads no clock, file or process: it is told of
// samples and events, and leaves orders to carry out and notices to deliver. What to do is decided
// elsewhere: in admission.cc for a job that waits, in relief.cc for one that runs, and in
// verdict.cc and ladder.cc for one that has failed.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "governor/estimates.h"
#include "governor/notices.h"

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
  enum class Standing : uint8_t {
    kCounts,
    kVoid,      // Undo what it wrote, and offer the job again.
    kCutShort,  // It failed for good for lack of memory: undo what it wrote.
  };

  JobId job{};
  Exit exit;
  Standing standing = Standing::kCounts;
  bool bus_error = false;
  std::optional<JobRecord> record;  // Unset if the attempt says nothing new about the job.
  Seconds waited{};                 // For memory.
};

class Core {
 public:
  Core(const GovernorSettings& settings, double cores);

  void Add(JobId id, JobSpec spec);
  void Offer(JobId id);
  // As in Admission.
  const Job* ChooseFreely(JobId first) { return admission_.ChooseFreely(jobs_.at(first)); }
  const Job* Choose(JobId first);
  void StopWaiting() { admission_.StopWaiting(); }
  bool MayAdmitNow() const { return admission_.MayAdmitNow(); }
  // Fills in how the job that was chosen is to be run.
  void Prepare(JobId id, Launch& launch) const;
  void Started(Seconds time, JobId id, const Launch& launch, uint64_t kernel_kills);
  void Describe(JobId id, JobSpec spec);  // Of a part.

  // Its jobs are those of now().running, and it was `due` and complete at those times.
  void Observe(const Sample& sample, Seconds due, Seconds taken);
  // `has_alarm` says that the machine keeps watch in between, as NextAlarm asks.
  Seconds NextSample(bool has_alarm) const;
  Alarm NextAlarm() const;
  // Everything was stopped since the last sample, and has been let go again.
  void WasSuspended(Seconds time);

  // The command has ended. Unless the job is then ending, nothing of it need be waited for.
  void Exited(Seconds time, JobId id, const Exit& exit, const OutputSigns& signs,
              uint64_t kernel_kills);
  void Conclude(Outcome& outcome);
  // No attempt counts any more. `were_told` says that all have been told to end.
  void Stop(bool were_told);
  // Ends the parts that depend on us, since they are paused or have memory on disk.
  void EndHeldParts();
  void ExpectEnd() { now_.is_ending = true; }

  const Snapshot& now() const { return now_; }
  const Job& job(JobId id) const { return jobs_.at(id); }
  Claim OwnClaim() const;  // What other instances need to know of us.
  std::vector<Order> TakeOrders() { return std::exchange(orders_, {}); }
  Notices& notices() { return notices_; }
  MemorySummary Summary() const;

 private:
  // What is kept of a job's parts that have ended, for the verdict on the job.
  struct PastParts {
    std::vector<Shortfall> killed;
    std::pair<Seconds, std::string> longest_paused;
  };
  enum class Stage : uint8_t { kBuilding, kStopping, kAllTold };

  // In core.cc: from offer to start, and each sample.
  Job& Edit(const Job* job) { return jobs_.at(job->id); }
  bool IsTooLarge(const Job& job) const;
  void Follow(Job& job, const Usage& usage);
  void FollowMoves(Job& job);
  void Apply(const Decision& decision);
  void Resume(Job& job);
  void End(Seconds time, Job& job, Action how);
  void HurryEnding(Job& job);

  // In core_ends.cc: the end of an attempt.
  void BlameDisk(Seconds time, Job& job, const MoveProgress& moves);
  void ConcludeFinished(Job& job, Outcome& outcome);
  void ConcludeDeath(Job& job, Outcome& outcome);
  Death DeathOf(const Job& job, Bytes strangers) const;
  void ClearTheWay();
  Bytes StrangersAtDeath(const Job& job);
  Shortfall ShortfallOf(const Job& job, Bytes strangers) const;

  // In core_parts.cc: the processes of a job that are governed one by one.
  void Divide(Job& job, Bytes part_size);
  void AdoptParts(const Sample& sample);
  bool MustJoinLine(const Job& part) const;
  void AddUpParts(const Sample& sample);
  void NoteIdlePart(Job& part);
  // Those that have ended, or with a `host` all of its own.
  void ConcludeParts(const Job* host);
  void ConcludePart(Job& part);

  Snapshot now_;
  std::string budget_origin_;
  RoomTracker room_{now_.tuning};
  Admission admission_{now_};
  KillWatch kills_;
  Notices notices_;
  std::unordered_map<JobId, Job> jobs_;
  std::unordered_map<std::string, Kind> kinds_;
  std::unordered_map<JobId, std::string> part_names_;
  std::unordered_map<JobId, PastParts> past_parts_;
  std::vector<Order> orders_;
  Stage stage_ = Stage::kBuilding;
  bool has_divided_ = false;  // Since the last sample.
  Seconds stirred_at_{};      // When a job last ended, or a part came or was let go on.
  Bytes wanted_;              // As in Relief.
};

}  // namespace headroom
