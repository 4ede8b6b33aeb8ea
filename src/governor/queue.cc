#include "governor/queue.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"

namespace headroom {
namespace {

constexpr double kClassesPerDoubling = 2;
// What is learned can move every job to another lane, and that is spread over many starts.
constexpr int kMostRefiled = 64;

int ClassOf(Bytes size) {
  return static_cast<int>(std::ceil(std::log2(size / 1_MiB) * kClassesPerDoubling));
}

Seconds KnownLength(const Job& job) { return job.spec.known ? job.spec.known->duration : 0s; }

}  // namespace

Queue::Lane Queue::LaneOf(const Tuning& tuning, const Job& job) {
  const Bytes size = std::max(job.estimate.peak * SpreadOf(tuning, job.estimate), tuning.trifle);
  return {-ClassOf(size), job.spec.pool};
}

void Queue::Add(const Snapshot& now, Job& job) {
  EstimateWaiting(now, job);
  File(now.tuning, job);
}

void Queue::File(const Tuning& tuning, Job& job) {
  const Seconds urgency =
      job.plan.alone ? Seconds::max() : job.spec.holds_up + LikelyDuration(tuning, job.spec);
  const auto& [lane, turn] = places_[job.id] = {LaneOf(tuning, job), {-urgency, job.id}};
  lanes_[lane][turn] = &job;
  known_work_ += KnownLength(job);
}

void Queue::Remove(const Job& job) {
  const auto [lane, turn] = places_.extract(job.id).mapped();
  const auto found = lanes_.find(lane);
  found->second.erase(turn);
  known_work_ -= KnownLength(job);
  if (found->second.empty()) lanes_.erase(found);
}

std::vector<Job*> Queue::Heads(const Snapshot& now) {
  int refiled = 0;
  for (auto lane = lanes_.begin(); lane != lanes_.end();) {
    const Lane key = lane->first;
    Job& head = *lane->second.begin()->second;
    EstimateWaiting(now, head);
    if (LaneOf(now.tuning, head) != key && refiled++ < kMostRefiled) {
      Remove(head);
      File(now.tuning, head);
      lane = lanes_.lower_bound(key);
    } else {
      ++lane;
    }
  }
  std::vector<Job*> heads;
  heads.reserve(lanes_.size());
  for (const auto& [key, lane] : lanes_) heads.push_back(lane.begin()->second);
  std::ranges::sort(heads, {}, [this](const Job* job) { return places_.at(job->id).second; });
  return heads;
}

double Queue::CountAbove(Bytes size) const {
  size_t count = 0;
  for (const auto& [key, lane] : lanes_) count += -key.first >= ClassOf(size) ? lane.size() : 0;
  return static_cast<double>(count);
}

Bytes Queue::Largest(int count) const {
  Bytes sum;
  for (auto lane = lanes_.begin(); lane != lanes_.end() && count > 0; ++lane) {
    const int taken = static_cast<int>(std::min<size_t>(count, lane->second.size()));
    sum += 1_MiB * (std::exp2(-lane->first.first / kClassesPerDoubling) * taken);
    count -= taken;
  }
  return sum;
}

}  // namespace headroom
