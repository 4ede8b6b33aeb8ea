// Says how large a job will get, from the best evidence there is: what was declared, what an
// earlier build saw, what its siblings have reached, or else a first guess for its tool.
#pragma once

#include <climits>
#include <map>

#include "governor/job.h"

namespace headroom {

// What this build has shown of the jobs that run one tool on one kind of source: the siblings.
class Kind {
 public:
  // An attempt ran to its end, in this build or an earlier one.
  void NoteFinished(const Tuning& tuning, const Job& job, const JobRecord& seen);
  // An attempt is under way, and says only how large the job is at least.
  void NoteUnfinished(const Tuning& tuning, const Job& job);
  // The job did not fit with more threads than its plan now allows.
  void NoteNarrowed(const Job& job);
  void Forget(JobId job) { siblings_.erase(job); }
  void KeepLatest(size_t count);

  // For a job with its present threads, given that it gets at least as large as `floor`.
  Estimate Guess(const Snapshot& now, const Job& job, Bytes floor) const;
  double cores() const { return cores_; }
  int threads_seen() const { return threads_seen_; }
  int most_threads() const { return most_threads_; }
  bool runs_nvcc() const { return runs_nvcc_; }  // Though its command does not show it.

 private:
  struct Sibling {
    Bytes peak;  // These are scaled to one thread, and to a source of the usual size.
    Seconds duration{};
    bool complete = false;
  };

  std::vector<Sibling> Nearest(const Tuning& tuning, JobId job, Bytes floor) const;

  std::map<JobId, Sibling> siblings_;  // Near ones come from one directory, and tend to be alike.
  Bytes largest_finished_;
  Curve::Shares weighed_curves_{};  // Of the finished ones, each by its peak and its time.
  double weight_ = 0;
  Curve curve_ = CurveOf({});
  double cores_ = 1;
  int threads_seen_ = 1;
  int most_threads_ = INT_MAX;
  bool runs_nvcc_ = false;
};

// `seen` as it would be with its tool working on `threads` parts at once.
JobRecord WithThreads(const Tuning& tuning, const JobRecord& seen, int threads);

// How many times the estimate a job may take. More would be a surprise.
double SpreadOf(const Tuning& tuning, const Estimate& estimate);
Bytes YetToGrowAtWorst(const Tuning& tuning, const Job& job);

// For ordering jobs. Where no length is known, the sizes of the job and of its source stand in.
Seconds LikelyDuration(const Tuning& tuning, const JobSpec& spec);

// How many parts its tool would work on at once if left alone.
int ThreadsAsked(const Snapshot& now, const Job& job);
// Sets the job's estimate, with as many threads as it asks for and can have.
void EstimateWaiting(const Snapshot& now, Job& job, int most_threads = INT_MAX);
void EstimateRunning(const Snapshot& now, Job& job);

}  // namespace headroom
