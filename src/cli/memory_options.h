#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "engine/memory_events.h"

namespace headroom {

// The memory flags, as they were typed.
struct MemoryFlags {
  std::optional<std::string> budget;   // --memory
  std::optional<std::string> pools;    // --pool-memory
  std::optional<std::string> profile;  // --memory-profile
  std::optional<std::string> isolate;  // --memory-isolate
  std::optional<std::string> spill;    // --memory-spill
  bool explain = false;                // -d memory
};

// Takes each setting from its flag, or else from its environment variable. A blank value means the
// default, which for the budget comes from Slurm if that is in charge. An error names the flag or
// variable at fault.
Result<MemorySettings> ReadMemorySettings(const MemoryFlags& flags);

}  // namespace headroom
