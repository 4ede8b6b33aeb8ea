#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "ninja/tools/tools.h"
#include "simulator/recording.h"

namespace headroom {

// The options, as they were typed.
struct SimulateFlags {
  std::optional<std::string> cores, memory, disk;
  bool json = false;
  bool learned = false;
};

// Errors name the file.
Result<sim::Recording> LoadRecording(const std::string& path);

// Returns what is to be printed. `drivers` is what pip, make and the like held beside the jobs.
Result<std::string> SimulateBuild(const sim::Recording& recording, Bytes drivers,
                                  const SimulateFlags& flags, const MemorySettings& settings);

// -t simulate: how this build, or a recording, would go on another machine.
Result<int> RunSimulate(const ToolRequest& request);

}  // namespace headroom
