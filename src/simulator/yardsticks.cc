#include "simulator/yardsticks.h"

#include <algorithm>
#include <array>
#include <queue>
#include <set>
#include <tuple>

namespace headroom::sim {
namespace {

// The sum of straight lines is straight, so the build steps from one point of a curve to the next.
// All jobs that compute share the cores alike, so they can share one clock; those that only wait
// have another.
class FixedRun {
 public:
  FixedRun(const Recording& recording, int cores)
      : jobs_(recording.jobs), pools_(recording.pools), cores_(cores), states_(jobs_.size()) {
    std::erase_if(pools_, [](const auto& pool) { return pool.second == 0; });
    const std::vector<uint32_t> order = InDependencyOrder(recording);
    for (auto index = order.rbegin(); index != order.rend(); ++index) {
      State& state = states_[*index];
      state.chain += jobs_[*index].outline.empty() && jobs_[*index].duration() == 0s ? 0 : 1;
      state.missing = jobs_[*index].after.size();
      for (const uint32_t input : jobs_[*index].after) {
        states_[input].dependents.push_back(*index);
        states_[input].chain = std::max(states_[input].chain, state.chain);
      }
      if (state.missing == 0) ready_.emplace(-state.chain, *index);
    }
  }

  FixedBuild Run(int width, Bytes memory) {
    FixedBuild build{.jobs = width};
    while (build.peak <= memory) {
      StartUpTo(width);
      if (running_ == 0) break;
      const std::array<double, 2> speeds = {1, cores_ / std::max(wanted_, cores_)};
      const auto wait = [&](size_t i) {
        const Clock& clock = clocks_[i];
        return clock.due.empty() ? Seconds::max() : (clock.due.top().first - clock.now) / speeds[i];
      };
      const size_t next = wait(0) < wait(1) ? 0 : 1;
      const Seconds step = std::max<Seconds>(wait(next), 0s);
      build.time += step;
      for (size_t i = 0; i < 2; ++i) {
        clocks_[i].now += step * speeds[i];
        size_ += clocks_[i].slope * (step * speeds[i] / 1s);
      }
      // Rounding must not push a job that exactly fits over the limit.
      build.peak = std::max(build.peak, Bytes(static_cast<int64_t>(size_ * (1 - 1e-7))));
      PassPoint(clocks_[next]);
    }
    return build;
  }

 private:
  struct State {
    int chain = 0;
    size_t missing = 0;
    std::vector<uint32_t> dependents;
    size_t point = 0;  // The one that it is heading for.
    double slope = 0;
  };
  struct Clock {
    using Due = std::pair<Seconds, uint32_t>;
    Seconds now{};
    double slope = 0;  // Bytes a second.
    std::priority_queue<Due, std::vector<Due>, std::greater<>> due;
  };

  void StartUpTo(int width) {
    while (running_ < width && !ready_.empty()) {
      const auto ranked = ready_.extract(ready_.begin()).value();
      const RecordedJob& job = jobs_[ranked.second];
      if (const auto pool = pools_.find(job.pool); pool != pools_.end()) {
        if (pool->second == 0) {
          held_[job.pool].insert(ranked);
          continue;
        }
        --pool->second;
      }
      ++running_;
      wanted_ += job.cores;
      size_ += static_cast<double>(job.curve[0].size.count());
      Clock& clock = clocks_[job.cores > 0 ? 1 : 0];
      clock.due.emplace(clock.now, ranked.second);
    }
  }

  void PassPoint(Clock& clock) {
    const uint32_t index = clock.due.top().second;
    clock.due.pop();
    State& state = states_[index];
    const RecordedJob& job = jobs_[index];
    clock.slope -= state.slope;
    const Point& from = job.curve[state.point++];
    if (state.point == job.curve.size()) return Finish(job, state);
    const Point& to = job.curve[state.point];
    const auto rise = static_cast<double>((to.size - from.size).count());
    const bool jumps = to.time - from.time < 1us;
    state.slope = jumps ? 0 : rise / ((to.time - from.time) / 1s);
    size_ += jumps ? rise : 0;
    clock.slope += state.slope;
    clock.due.emplace(clock.now + to.time - from.time, index);
  }

  void Finish(const RecordedJob& job, const State& state) {
    --running_;
    wanted_ -= job.cores;
    size_ -= static_cast<double>(job.curve.back().size.count());
    if (const auto pool = pools_.find(job.pool); pool != pools_.end()) {
      ++pool->second;
      if (Queue& held = held_[job.pool]; !held.empty()) ready_.insert(held.extract(held.begin()));
    }
    for (const uint32_t next : state.dependents) {
      if (--states_[next].missing == 0) ready_.emplace(-states_[next].chain, next);
    }
  }

  using Queue = std::set<std::pair<int, uint32_t>>;
  const std::vector<RecordedJob>& jobs_;
  std::map<std::string, int> pools_;  // The places that are left in each.
  const double cores_;
  std::vector<State> states_;
  Queue ready_;
  std::map<std::string, Queue> held_;
  std::array<Clock, 2> clocks_;
  int running_ = 0;
  double wanted_ = 0;  // Cores.
  double size_ = 0;
};

}  // namespace

FixedBuild AtFixedJobs(const Recording& recording, int cores, int jobs, Bytes memory) {
  return FixedRun(recording, cores).Run(jobs, memory);
}

std::optional<FixedBuild> AtBestFixedJobs(const Recording& recording, int cores, int most_jobs,
                                          Bytes memory) {
  const FixedRun start(recording, cores);
  const int widest = std::clamp(static_cast<int>(recording.jobs.size()), 1, most_jobs);
  std::optional<FixedBuild> best;
  // A wider build can survive by luck where a narrower one dies, so each is tried.
  for (int jobs = 1; jobs <= widest; ++jobs) {
    const FixedBuild build = FixedRun(start).Run(jobs, memory);
    if (build.peak <= memory && (!best || build.time < best->time - 1us)) best = build;
  }
  return best;
}

Seconds TotalWork(const Recording& recording) {
  Seconds work{};
  for (const RecordedJob& job : recording.jobs) work += job.duration() * job.cores;
  return work;
}

Seconds LowerBound(const Recording& recording, int cores, Bytes memory) {
  Seconds filled{};
  Seconds longest{};
  std::vector<Seconds> ends(recording.jobs.size());
  std::map<std::string_view, Seconds> pools;
  for (const uint32_t index : InDependencyOrder(recording)) {
    const RecordedJob& job = recording.jobs[index];
    const auto pool = recording.pools.find(job.pool);
    if (pool != recording.pools.end() && pool->second > 0) {
      longest = std::max(longest, pools[job.pool] += job.duration() / pool->second);
    }
    for (size_t i = 1; i < job.curve.size(); ++i) {
      const Bytes mean = (job.curve[i].size + job.curve[i - 1].size) / 2;
      filled += (job.curve[i].time - job.curve[i - 1].time) * (mean / memory);
    }
    for (const uint32_t input : job.after) ends[index] = std::max(ends[index], ends[input]);
    longest = std::max(longest, ends[index] += job.duration());
  }
  return std::max({TotalWork(recording) / cores, filled, longest});
}

}  // namespace headroom::sim
