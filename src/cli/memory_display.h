// Everything that a build says about memory. This only words it: the status printer decides when
// and where it appears. Each line returned begins with the name of the program, and ends in a
// newline.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"
#include "engine/memory_events.h"

namespace headroom {

// The one line for a job that died and will run again.
std::string RetryLine(const Setback& setback, std::string_view program = "ninja");
std::string SpillLine(const Spilling& job, std::string_view program = "ninja");

// For `-d memory`.
std::string DecisionLine(std::string_view decision, std::string_view program = "ninja");

// The last lines of a build: the summary if memory mattered, then each job that could not fit.
// Under `--quiet` only the latter. Usually empty.
std::string ClosingLines(const MemorySummary& summary, bool quiet,
                         std::string_view program = "ninja");

// The parts of the display that follow the build as it runs.
class MemoryDisplay {
 public:
  // Returns whether the status line should be drawn again.
  bool Update(const MemoryStatus& status);

  // For the end of a terminal's status line, such as " [1.6 GiB of 2 GiB, 12 waiting]"; shorter on
  // a narrow terminal. Empty until memory has held a job back. Zero `columns` means unknown.
  std::string StatusSuffix(size_t columns) const;

  // The value of NINJA_STATUS's %m (used), %M (budget) or %h (held back); else nothing.
  std::optional<std::string> Placeholder(char letter) const;

  // A line naming the running jobs if `silence`, the time since anything was printed, is long
  // enough to worry someone who reads a log. Otherwise empty.
  static std::string Heartbeat(const MemoryStatus& status, Seconds silence);

 private:
  Bytes used_;
  Bytes budget_;
  int waiting_ = 0;
  int paused_ = 0;
  int parked_ = 0;  // Of those.
  bool has_held_back_ = false;
};

}  // namespace headroom
