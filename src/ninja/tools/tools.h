#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace headroom {

struct MemorySettings;

// What the command line asks of a tool. The working directory is already the build folder.
struct ToolRequest {
  std::vector<std::string> arguments;  // Everything after `-t NAME`.
  std::string manifest = "build.ninja";
  bool dry_run = false;
  bool verbose = false;
  bool phony_cycle_is_error = false;
  const MemorySettings* memory = nullptr;  // Never null while a tool runs.
};

// One `-t` subcommand. It loads what it needs itself (see LoadForTool), prints its result, and
// returns the exit status. An Error is for the caller to print, and means status 1.
struct Tool {
  std::string_view name;
  std::string_view summary;  // Empty for a tool that `-t list` leaves out.
  Result<int> (*run)(const ToolRequest& request);
};

std::span<const Tool> AllTools();

// Fails with "unknown tool" and a suggestion. "list" is a tool too, though Ninja runs it while
// still reading the options, so that a bad `-C` does not stop it.
Result<const Tool*> FindTool(std::string_view name);

}  // namespace headroom
