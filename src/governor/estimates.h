// Says how large a job will get, from the best evidence there is: what was declared, what an
// earlier build saw, what its siblings have reached, or else a first guess for its tool.
#pragma once

#include <climits>
#include <map>

#include "governor/job.h"

namespace headroom {

// What this build has shown of the jobs that run one tool on one kind of source: the siblings.
struct Kind {
  struct Sibling {
    Bytes peak;  // These are scaled to one thread, and to a source of the usual size.
    Seconds duration{};
    bool complete = false;
  };

  std::map<JobId, Sibling> siblings;  // Near ones come from one directory, and tend to be alike.
  Bytes largest_finished;
  Curve curve;  // The mean of the finished ones', each weighed by its peak and its time.
  Curve::Shares weighed_curves{};
  double weight = 0;
  double cores = 1;
  int threads_seen = 1;      // In one that died, whatever its command said.
  int thread_cap = INT_MAX;  // One did not fit with more.
  bool runs_nvcc = false;    // Though its command does not show it.
};

// The one that was recorded, or else one with the same mean.
Curve CurveOf(const Tuning& tuning, const JobRecord& record);

// `seen` as it would be with its tool working on `threads` parts at once.
JobRecord WithThreads(const Tuning& tuning, const JobRecord& seen, int threads);

// For ordering jobs that have yet to be estimated.
Seconds LikelyDuration(const Tuning& tuning, const JobSpec& spec);
Seconds LikelyDuration(const Tuning& tuning, Seconds duration, Bytes peak);

// What an attempt that has run to its end leaves for later builds.
JobRecord WholeRecord(const Tuning& tuning, const Job& job);
// An attempt ran to its end, in this build or an earlier one.
void NoteFinished(const Tuning& tuning, const Job& job, const JobRecord& seen);
// An attempt is under way, and says only how large the job is at least.
void NoteUnfinished(const Tuning& tuning, const Job& job);

// How many parts its tool would work on at once if left alone.
int ThreadsAsked(const Situation& now, const Job& job);
// Sets the job's estimate, with as many threads as it asks for and can have.
void EstimateWaiting(const Situation& now, Job& job, int most_threads = INT_MAX);
void EstimateRunning(const Situation& now, Job& job);

// Whether an attempt that succeeded was served from a cache, and so says nothing of the job.
bool WasCacheHit(const Tuning& tuning, const Job& job);

}  // namespace headroom
