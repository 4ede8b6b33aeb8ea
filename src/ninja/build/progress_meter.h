#pragma once

#include <optional>

#include "base/duration.h"
#include "engine/headroom.h"

namespace headroom {

// Counts a round's commands and estimates how much of their time is behind us. `logged` is how
// long a command took when it last ran, if that is known.
class ProgressMeter {
 public:
  void Planned(std::optional<Seconds> logged);
  void Dropped(std::optional<Seconds> logged);
  void Started() { ++started_; }
  void Withdrawn() { --started_; }
  void Finished(std::optional<Seconds> logged, Seconds took);

  BuildProgress Read(Seconds elapsed) const;

 private:
  void Forget(std::optional<Seconds> logged);
  bool IsLogMisleading(Seconds elapsed) const;

  int total_ = 0;
  int started_ = 0;
  int finished_ = 0;
  Seconds finished_time_{};
  int logged_ = 0;  // Unfinished commands that have a logged time.
  Seconds logged_time_{};
};

}  // namespace headroom
