#include "ninja/build/progress_meter.h"

#include <algorithm>

namespace headroom {

void ProgressMeter::Planned(std::optional<Seconds> logged) {
  ++total_;
  if (!logged) return;
  ++logged_;
  logged_time_ += *logged;
}

void ProgressMeter::Dropped(std::optional<Seconds> logged) {
  --total_;
  Forget(logged);
}

void ProgressMeter::Finished(std::optional<Seconds> logged, Seconds took) {
  ++finished_;
  finished_time_ += took;
  Forget(logged);
}

void ProgressMeter::Forget(std::optional<Seconds> logged) {
  if (!logged) return;
  // Starting again from zero keeps rounding errors from holding a finished build at 99%.
  logged_time_ = --logged_ == 0 ? Seconds() : logged_time_ - *logged;
}

// As when one of the two builds was served from a compiler cache.
bool ProgressMeter::IsLogMisleading(Seconds elapsed) const {
  if (logged_ == 0 || elapsed < 15s || finished_ < 0.05 * total_) return false;
  const Seconds mean_now = finished_time_ / finished_;
  const Seconds mean_then = logged_time_ / logged_;
  return std::max(mean_now, mean_then) >= 10 * std::min(mean_now, mean_then);
}

BuildProgress ProgressMeter::Read(Seconds elapsed) const {
  BuildProgress progress{
      .total = total_, .started = started_, .finished = finished_, .elapsed = elapsed.count()};
  if (finished_time_ <= 0s) return progress;

  const bool use_log = !IsLogMisleading(elapsed);
  const int timed = finished_ + (use_log ? logged_ : 0);
  const Seconds timed_time = finished_time_ + (use_log ? logged_time_ : 0s);
  // The other commands are taken to last as long as the average timed one.
  progress.fraction = finished_time_ / timed_time * timed / total_;
  return progress;
}

}  // namespace headroom
