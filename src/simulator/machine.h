// A model of a machine running a build, on simulated time, under the real policy or a fixed -j.
// It has cores, a memory limit and dependencies, but no page cache.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "governor/job.h"

namespace headroom::sim {

// A job's size over its life: evenly spaced shares of its peak.
using Curve = std::vector<double>;

struct Job {
  std::string command = "g++ -c a.cpp";
  Bytes peak;          // With one nvcc thread.
  Seconds duration{};  // With a core to itself.
  Curve curve = {0, 1, 1};
  bool waits = false;              // It uses no core.
  std::vector<uint32_t> inputs{};  // Earlier jobs that must finish first.
  PoolId pool = kNone<PoolId>;
  Bytes declared{};
  bool pinned = false;
};

struct Machine {
  int cores = 2;
  Bytes memory;
  int max_jobs = 2;
  std::vector<Quota> pools{};
  // Something else takes this much of the memory from `intrusion_at` on.
  Bytes intrusion{};
  Seconds intrusion_at{};
  // Until then jobs only wait for the disk, as they do for their compiler in a fresh container.
  Seconds cold_until{};
};

// What one build leaves for the next, as the log does.
using Log = std::vector<std::optional<Footprint>>;

struct JobTally {
  int attempts = 0;
  Seconds started{};  // The last attempt.
  Seconds finished{};
  int threads = 1;
  bool was_paused = false;
  bool had_company = false;
};

struct Tally {
  bool finished = false;
  Seconds time{};
  int evictions = 0;
  int kernel_kills = 0;
  Seconds redone{};  // Work thrown away.
  int most_running = 0;
  std::vector<JobTally> jobs;
};

Tally BuildWithPolicy(const Machine& machine, std::span<const Job> jobs, Log& log);

// As stock Ninja would at `machine.max_jobs`. The first kernel kill ends the build.
Tally BuildAtFixedWidth(const Machine& machine, std::span<const Job> jobs);

// No schedule is shorter, given the cores, the memory and the longest chain.
Seconds LowerBound(const Machine& machine, std::span<const Job> jobs);

Seconds TotalWork(std::span<const Job> jobs);

}  // namespace headroom::sim
