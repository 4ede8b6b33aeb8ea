#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "cli/status_format.h"
#include "engine/headroom.h"
#include "ninja/tools/tools.h"

namespace headroom {

enum class Verbosity : uint8_t { kQuiet, kNormal, kVerbose };

struct CommandLine {
  // Set when an option such as --version has already done all there is to do.
  std::optional<int> exit_code;

  std::optional<std::string> directory;
  BuildOptions build;
  Verbosity verbosity = Verbosity::kNormal;
  std::optional<StatusFormat> status;
  const Tool* tool = nullptr;
  std::vector<std::string> operands;  // The targets, or the tool's arguments.
};

// Reads the options, and the environment variables that stand in for them.
Result<CommandLine> ParseCommandLine(int argc, char** argv);

}  // namespace headroom
