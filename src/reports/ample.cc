#include "reports/ample.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace headroom {

Bytes AmpleMemory(std::span<const SizedJob> jobs, int cores) {
  std::vector<std::vector<size_t>> followers(jobs.size());
  std::vector<size_t> awaited(jobs.size());
  std::priority_queue<std::pair<Bytes, size_t>> ready;
  for (size_t job = 0; job < jobs.size(); ++job) {
    for (const uint32_t earlier : jobs[job].after) followers[earlier].push_back(job);
    awaited[job] = jobs[job].after.size();
    if (awaited[job] == 0) ready.emplace(jobs[job].peak, job);
  }

  using End = std::pair<Seconds, size_t>;
  std::priority_queue<End, std::vector<End>, std::greater<>> running;
  Seconds now{};
  Bytes used;
  Bytes most;
  while (!ready.empty() || !running.empty()) {
    if (!ready.empty() && std::cmp_less(running.size(), std::max(cores, 1))) {
      const auto [peak, job] = ready.top();
      ready.pop();
      running.emplace(now + jobs[job].duration, job);
      most = std::max(most, used += peak);
      continue;
    }
    const auto [end, done] = running.top();
    running.pop();
    now = end;
    used -= jobs[done].peak;
    for (const size_t job : followers[done]) {
      if (--awaited[job] == 0) ready.emplace(jobs[job].peak, job);
    }
  }
  return most;
}

}  // namespace headroom
