#pragma once

#include <string>

#include "base/ids.h"
#include "engine/memory_events.h"

namespace headroom {

// How an attempt to run an edge's command ended. All of its processes that could still write
// are gone.
struct Outcome {
  // The code of a command that SIGINT, SIGTERM or SIGHUP ended.
  static constexpr int kInterrupted = 130;

  EdgeId edge{};
  // The attempt does not count: undo what it wrote, and put the edge back in the plan.
  bool withdrawn = false;
  // It failed for good for lack of memory. Undo what it wrote, and report it as any failure.
  bool cut_short = false;
  int code = 0;  // As Ninja reports it: 128 + signal for a killed shell, 130 for an interrupt.
  std::string output;  // Empty for a console job.
  JobMemory memory;
};

}  // namespace headroom
