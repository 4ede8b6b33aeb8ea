// Runs any command, and makes each compiler and linker below it a job of the governor.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "engine/memory_events.h"
#include "platform/process.h"

namespace headroom {

struct GuardResult {
  ExitStatus status;  // The command's.
  MemorySummary summary;
  // Compilers that the hook missed, and other programs that had to be paused.
  int missed = 0;
  int missed_and_paused = 0;
  std::string first_missed;
};

// It takes over this process's signals, so it must be called before any thread is started. An error
// means that the command was not run.
Result<GuardResult> RunGuarded(const std::vector<std::string>& command,
                               const MemorySettings& settings, MemoryListener& listener);

}  // namespace headroom
