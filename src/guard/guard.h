// Runs any command, and keeps all the processes that it starts within memory, from outside.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "engine/memory_events.h"
#include "platform/brood.h"

namespace headroom {

struct GuardResult {
  ExitStatus status;  // The command's.
  MemorySummary summary;
  std::vector<std::string> left_running;  // The programs that nobody guards any more.
};

// It takes over this process's signals, so it must be called before any thread is started. An error
// means that the command was not run.
Result<GuardResult> RunGuarded(const std::vector<std::string>& command, Brood::Scope scope,
                               const MemorySettings& settings, MemoryListener& listener);

}  // namespace headroom
