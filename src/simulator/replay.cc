#include "simulator/replay.h"

#include <algorithm>
#include <cmath>

#include "simulator/yardsticks.h"
#include "toolchain/outline.h"

namespace headroom::sim {
namespace {

Job JobFor(const RecordedJob& recorded, int cores) {
  const CommandTraits traits = ReadOutline(recorded.outline);
  Job job{.traits = traits,
          .peak = recorded.peak(),
          .duration = std::max<Seconds>(recorded.duration(), 1us),
          .curve = {},
          .waits = recorded.cores == 0,
          .inputs = recorded.after,
          .source_size = recorded.input_size,
          .measured_threads = traits.Threads(cores),
          .measured_cores = recorded.cores};
  for (const Point& point : recorded.curve) {
    job.curve.push_back(point.size / std::max(job.peak, Bytes(1)));
    job.places.push_back(point.time / job.duration);
  }
  job.curve.push_back(job.curve.back());
  job.places.push_back(2);  // Past the end, so that each place lies between two points.
  return job;
}

}  // namespace

Computer ComputerWith(int cores, Bytes memory) {
  return {.cores = cores, .memory = memory, .max_jobs = cores + 2};
}

Tally Replay(const Recording& recording, Computer computer, Log& log) {
  std::map<std::string_view, PoolId> pools;
  for (const auto& [name, depth] : recording.pools) {
    pools[name] = static_cast<PoolId>(computer.pool_depths.size());
    computer.pool_depths.push_back(depth);
  }
  std::vector<Job> jobs;
  for (const RecordedJob& recorded : recording.jobs) {
    Job& job = jobs.emplace_back(JobFor(recorded, computer.cores));
    if (const auto pool = pools.find(recorded.pool); pool != pools.end()) job.pool = pool->second;
  }
  return BuildGoverned(computer, jobs, log);
}

AmpleMemory FindAmpleMemory(const Recording& recording, int cores, const Log& learned) {
  constexpr double kNearEnough = 1.05;
  const auto time_in = [&](Bytes memory) {
    Log log = learned;
    Computer computer = ComputerWith(cores, memory);
    computer.max_jobs = cores;  // More keep no further core busy, and can leave a ragged end.
    const Tally tally = Replay(recording, computer, log);
    return tally.finished ? tally.time : Seconds::max();
  };
  // The answer lies between the largest job and several times what stock Ninja takes.
  Bytes low = std::max(std::ranges::max(recording.jobs, {}, &RecordedJob::peak).peak(), 1_MiB);
  const Bytes plenty = AtFixedJobs(recording, cores, cores + 2).peak * 4 + 1_GiB;
  AmpleMemory ample{plenty, time_in(plenty)};
  const Seconds goal = ample.time * kNearEnough;
  while (ample.memory > low * kNearEnough) {
    const Bytes middle = low * std::sqrt(ample.memory / low);
    if (const Seconds time = time_in(middle); time <= goal) {
      ample = {middle, time};
    } else {
      low = middle;
    }
  }
  return ample;
}

}  // namespace headroom::sim
