#include "governor/forecast.h"

#include <algorithm>

namespace headroom {
namespace {

// Jobs of unknown length are taken to outlast all others, and to end in the order they began.
constexpr Seconds kUnknownLength = 1e7s;

// These were tuned in the simulator. The plateau and the climb are multiples of a job's mean share.
// A guess is overbooked more, since evicting a young job is cheap, and caution is paid for by all;
// but only while little of the work has had to be redone.
constexpr double kPlateau = 1.6;
constexpr double kGuessDiscount = 0.2;
constexpr double kAffordableLoss = 0.11;
constexpr double kSlowestClimb = 1.5;
constexpr double kLateness = 1.05;

// The level to plan for. Jobs that are mostly far below their peaks seldom reach them together,
// and when they do, pausing one costs less than always leaving room would.
Bytes Plateau(const Estimate& estimate, const Snapshot& now) {
  const bool bold = estimate.is_guess() && now.work_lost < now.work_done * kAffordableLoss;
  const double share = estimate.mean_share * kPlateau - (bold ? kGuessDiscount : 0);
  return estimate.peak * std::clamp(share, estimate.mean_share, 1.0);
}

// A job that stays near its peak must have climbed fast. So must a spiky one, to its first spike.
Seconds ClimbTime(const Estimate& estimate) {
  return estimate.duration *
         std::min(3 * (1 - estimate.mean_share), kSlowestClimb * estimate.mean_share);
}

// Overbooking relies on pausing a job in time. One that can cross the whole reserve between two
// late samples gets room for its peak from the start.
bool IsTooFastToPace(const Estimate& estimate, const Room& room) {
  return estimate.peak * (80ms / 1.0s) > room.reserve * ClimbTime(estimate).count();
}

}  // namespace

Course Course::Of(const Attempt& attempt, const Snapshot& now) {
  const Estimate& estimate = attempt.estimate;
  Course course{.size = attempt.size, .rise = attempt.yet_to_grow()};
  if (estimate.duration <= 0s || !attempt.working()) {
    course.end = std::max<Seconds>(kUnknownLength - attempt.work, 1s);
    return course;
  }
  const Seconds left = estimate.duration * kLateness - attempt.work;
  // One that is overdue is not about to end just because it is overdue.
  course.end = std::max({left, -left, estimate.duration / 32});
  if (IsTooFastToPace(estimate, now.room)) return course;

  const Bytes plateau = Plateau(estimate, now);
  course.rise = std::clamp(plateau - attempt.size, Bytes(), course.rise);
  // A job that is ahead of its course keeps the pace; one that is behind catches up.
  const Seconds climb = ClimbTime(estimate);
  const double share_left = course.rise / std::max(plateau, 1_KiB);
  course.climb = std::clamp<Seconds>(climb - attempt.work, 0s, climb * share_left);
  // Compilers grow fastest at first. Without evictions to clear a jam, that must be allowed for.
  course.bulge = estimate.is_guess() ? 0 : share_left;
  return course;
}

Course Course::Of(const Estimate& estimate, const Snapshot& now) {
  return Of(Attempt{.estimate = estimate}, now);
}

Bytes Course::AddedAt(Seconds time) const {
  if (time < start) return {};
  if (time > end) return Bytes() - size;
  if (time - start >= climb) return rise;
  const double way = (time - start) / climb;
  return rise * (way + bulge * way * (1 - way));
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

Seconds Forecast::Reserve(Course course, Seconds latest) {
  const auto delayed = [&course](Seconds delay) {
    Course later = course;
    later.start = delay;
    later.end += delay;
    return later;
  };
  // It fits ever better as jobs end. If it never does, it runs once the last has ended.
  std::sort(pinches_.begin(), pinches_.end(),
            [](const Pinch& a, const Pinch& b) { return a.time < b.time; });
  Seconds start{};
  if (!pinches_.empty()) {
    const auto too_soon = [&](const Pinch& pinch) {
      return SpareWith(delayed(pinch.time + 1us)) < Bytes();
    };
    start = std::partition_point(pinches_.begin(), pinches_.end() - 1, too_soon)->time + 1us;
  }
  start = std::min(start, latest);
  Add(delayed(start));
  return start;
}

Bytes Forecast::FreeAt(Seconds time) const {
  Bytes free = free_;
  for (const Course& course : courses_) free -= course.AddedAt(time);
  return free;
}

}  // namespace headroom
