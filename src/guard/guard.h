// Runs any command, and keeps all the processes that it starts within memory, from outside.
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
};

// It takes over this process's signals, so it must be called before any thread is started. An error
// means that the command was not run.
Result<GuardResult> RunGuarded(const std::vector<std::string>& command,
                               const MemorySettings& settings, MemoryListener& listener);

}  // namespace headroom
