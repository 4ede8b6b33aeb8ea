// Says how large a job will get, from the best evidence there is.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "governor/job.h"

namespace headroom {

// `seen` as it would be with nvcc compiling `threads` targets at once.
Footprint WithThreads(const Footprint& seen, int threads);

class Estimator {
 public:
  // An attempt ran to its end, in this build or an earlier one.
  void NoteFinished(EdgeId edge, const JobFacts& facts, const Footprint& seen);
  // An attempt is under way, or was ended, and says only how large the job is at least.
  void NoteUnfinished(const Attempt& attempt);

  // `capacity` keeps the prior modest where memory is small.
  Estimate ForWaiting(EdgeId edge, const JobFacts& facts, int threads, Bytes capacity) const;
  Estimate ForRunning(const Attempt& attempt, Bytes capacity) const;

 private:
  struct Sample {
    Footprint seen;  // Scaled to one thread.
    bool complete = false;
  };
  struct Kind {
    // Edges that are near in the manifest come from one directory, and tend to be alike.
    std::map<EdgeId, Sample> samples;
    double cores = 1;
    Bytes largest_finished;
  };

  Estimate Above(Footprint floor, EdgeId edge, const JobFacts& facts, Bytes capacity) const;
  void CollectSiblings(const Kind& kind, EdgeId edge, Bytes floor) const;
  Estimate FromSiblings(Bytes prior, Bytes least) const;

  std::unordered_map<std::string, Kind> kinds_;
  mutable std::vector<Sample> siblings_;  // Scratch space, kept to save allocating.
};

}  // namespace headroom
