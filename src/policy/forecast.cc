#include "policy/forecast.h"

#include <algorithm>

namespace headroom {
namespace {

// Jobs of unknown length are taken to outlast all others, and to end in the order they began.
constexpr Seconds kUnknownLength = 1e7s;

Seconds ClimbTime(const Estimate& estimate) {
  // A straight climb and a plateau have this mean. Spiky jobs have a lower one, yet peak early.
  return estimate.duration * std::min(2 * (1 - estimate.mean_share), 0.85);
}

Seconds Lifetime(const Estimate& estimate) {
  return estimate.duration * (estimate.is_guess() ? 1.1 : 1.03);
}

}  // namespace

Course Course::Of(const Attempt& attempt) {
  const Estimate& estimate = attempt.estimate;
  Course course{.size = attempt.size, .rise = attempt.yet_to_grow()};
  if (estimate.duration <= 0s || !attempt.working()) {
    course.end = std::max<Seconds>(kUnknownLength - attempt.work, 1s);
    return course;
  }
  // A job that is ahead of its course keeps the pace; one that is behind catches up.
  const Seconds climb = ClimbTime(estimate);
  const double share_left = course.rise / std::max(estimate.peak, 1_KiB);
  course.climb = std::clamp<Seconds>(climb - attempt.work, 0s, climb * share_left);
  const Seconds left = Lifetime(estimate) - attempt.work;
  // One that is overdue is not about to end just because it is overdue.
  course.end = std::max({left, -left, estimate.duration / 32});
  return course;
}

Course Course::Of(const Estimate& estimate) {
  if (estimate.duration <= 0s) return {.rise = estimate.peak, .end = kUnknownLength};
  return {.rise = estimate.peak, .climb = ClimbTime(estimate), .end = Lifetime(estimate)};
}

Bytes Course::AddedAt(Seconds time) const {
  if (time < start) return {};
  if (time > end) return Bytes() - size;
  return time - start >= climb ? rise : rise * ((time - start) / climb);
}

void Forecast::Reset(Bytes free) {
  free_ = free;
  courses_.clear();
  pinches_.clear();
}

void Forecast::Add(const Course& course) {
  for (Pinch& pinch : pinches_) pinch.free -= course.AddedAt(pinch.time);
  courses_.push_back(course);
  pinches_.push_back({course.end, FreeAt(course.end)});
}

Bytes Forecast::SpareWith(const Course& course) const {
  Bytes spare = FreeAt(course.end) - course.rise;
  for (const Pinch& pinch : pinches_) {
    if (pinch.time < course.start || pinch.time > course.end) continue;
    spare = std::min(spare, pinch.free - course.AddedAt(pinch.time));
  }
  return spare;
}

void Forecast::Reserve(Course course) {
  const Seconds length = course.end;
  const auto after = [&](const Pinch& pinch) {
    course.start = pinch.time + 1us;
    course.end = course.start + length;
    return course;
  };
  // It fits ever better as jobs end. If it never does, it runs once the last has ended.
  std::sort(pinches_.begin(), pinches_.end(),
            [](const Pinch& a, const Pinch& b) { return a.time < b.time; });
  if (!pinches_.empty()) {
    after(*std::partition_point(pinches_.begin(), pinches_.end() - 1, [&](const Pinch& pinch) {
      return SpareWith(after(pinch)) < Bytes();
    }));
  }
  Add(course);
}

Bytes Forecast::FreeAt(Seconds time) const {
  Bytes free = free_;
  for (const Course& course : courses_) free -= course.AddedAt(time);
  return free;
}

}  // namespace headroom
