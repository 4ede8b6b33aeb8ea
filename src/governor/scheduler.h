// The memory policy as a whole. It reads no clock, file or process: it is told what happened and
// says what to do, so the simulator drives the very code that real builds do.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "governor/admit.h"
#include "governor/backlog.h"
#include "governor/estimator.h"
#include "governor/gauge.h"
#include "governor/relieve.h"

namespace headroom {

struct SchedulerSettings {
  double cores = 1;
  int max_jobs = 1;
  std::vector<Quota> pools;  // By PoolId; empty where a pool has no memory limit.
};

struct Observation {
  Seconds now{};
  Supply supply;
  Bytes budget = Bytes::Unlimited();
  Claim others;
  std::span<const Usage> jobs;  // In the order of Scheduler::running().
};

// How a job that lost its attempt runs next.
struct Retry {
  bool alone = false;
  int fewer_threads = 0;  // If not zero, the nvcc thread count that it is cut to.
};

class Scheduler {
 public:
  Scheduler(Catalog& catalog, SchedulerSettings settings);

  // Takes in a sample, and returns what must be done about it. Valid until the next call.
  std::span<const Measure> Observe(const Observation& observation);
  // When the next sample is due, counted from the last.
  Seconds SampleInterval() const;

  // Looks over all edges of the build, after the first sample.
  void Survey(std::span<const EdgeId> edges);

  // `first` is Ninja's own choice. This is it, if memory is so plentiful that nothing need be
  // weighed; otherwise ask Choose, after a fresh sample.
  std::optional<Candidate> ChooseFreely(EdgeId first);
  // The job to start; or nothing, and hold() says why.
  std::optional<Candidate> Choose(EdgeId first);
  // Nothing is ready, or the caller's own limits allow no start.
  void StopWaiting();

  // Whether `job` is to run with fewer nvcc threads than its command asks for.
  bool CutsThreads(const Candidate& job);

  void Started(Seconds now, const Candidate& job);

  // Each ends an attempt, which reached `peak` at some time.
  // It succeeded or failed by itself.
  Footprint Finished(Seconds now, EdgeId edge, Bytes peak, bool succeeded);
  // It was evicted, as a measure asked.
  Retry Evicted(EdgeId edge);
  // It died, or was abandoned, perhaps for lack of memory. Nothing means that no retry can help.
  std::optional<Retry> Died(EdgeId edge, Bytes peak, bool surely_memory, bool abandoned);
  // It never began, or the build is being cancelled.
  void Dropped(EdgeId edge);

  void NoteHiddenLimit(Bytes used) { gauge_.NoteHiddenLimit(used); }
  std::optional<Bytes> hidden_limit() const { return gauge_.hidden_limit(); }

  const Snapshot& snapshot() const { return snapshot_; }
  const Attempt& attempt(EdgeId edge) const;
  const Backlog::Entry& entry(EdgeId edge) { return backlog_[edge]; }
  Hold hold() const { return hold_; }
  const Candidate& held() const { return held_; }
  // What other instances need to know of us.
  Claim OwnClaim() const;

 private:
  bool IsPlentifulFor(const Candidate& job);
  Attempt& Find(EdgeId edge);
  Attempt Remove(EdgeId edge);
  Attempt Requeue(EdgeId edge, Bytes lower_bound);
  void UpdateAttempts(const Observation& observation, Seconds elapsed);
  Bytes ServerShare(const Observation& observation);
  void Apply(const Measure& measure);

  SchedulerSettings settings_;
  Estimator estimator_;
  Backlog backlog_;
  Gauge gauge_;
  Snapshot snapshot_;
  std::vector<const Attempt*> scratch_;
  std::vector<Measure> measures_;

  // Once memory has bound, Ninja's order is given up and no more jobs run than keep cores busy.
  bool binds_ = false;
  Hold hold_ = Hold::kNone;
  Candidate held_;
  std::optional<Bytes> headroom_without_servers_;
};

}  // namespace headroom
