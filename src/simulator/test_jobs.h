// A short way for tests to write a recording.
#pragma once

#include <vector>

#include "base/text.h"
#include "governor/estimates.h"
#include "simulator/replay.h"
#include "toolchain/outline.h"

namespace headroom::sim {

// A job's size at even steps of its life, in shares of its peak.
using Shape = std::vector<double>;

struct Job {
  CommandTraits traits = ReadCommand("g++ -c a.cpp");
  Bytes peak;  // These two are with one thread.
  Seconds duration{};
  Shape curve = {0, 1, 1};
  bool waits = false;  // It uses no core.
  std::vector<uint32_t> inputs{};
  std::string pool{};
  RecordedJob::Quirks quirks{};
};

inline Recording RecordingOf(const std::vector<Job>& jobs, int cores) {
  Recording recording;
  for (const Job& job : jobs) {
    const int threads = job.traits.Threads(cores);
    const JobRecord asked = WithThreads({}, {.peak = job.peak, .duration = job.duration}, threads);
    RecordedJob& added = recording.jobs.emplace_back();
    added = {.output = Concat("job", recording.jobs.size() - 1),
             .outline = OutlineOf(job.traits),
             .after = job.inputs,
             .cores = job.waits ? 0.0 : threads,
             .pool = job.pool,
             .quirks = job.quirks};
    for (const double share : job.curve) {
      const auto step = asked.duration / (job.curve.size() - 1);
      added.curve.push_back({step * added.curve.size(), asked.peak * share});
    }
    if (!job.pool.empty()) recording.pools[job.pool] = 0;
  }
  return recording;
}

inline Tally Build(const Computer& computer, const std::vector<Job>& jobs, Log& log) {
  return Replay(RecordingOf(jobs, computer.cores), computer, log);
}

inline Tally FirstBuild(const Computer& computer, const std::vector<Job>& jobs) {
  Log log;
  return Build(computer, jobs, log);
}

}  // namespace headroom::sim
