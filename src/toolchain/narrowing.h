// Makes a tool that has parallelism of its own use less of it, and so less memory.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "toolchain/command.h"

namespace headroom {

struct Narrowing {
  std::string command;
  std::vector<std::string> variables;  // NAME=value, in place of what the command would inherit.
  int threads = 1;  // What it then has: as many as were asked for, or 1 where that is the only way.
};

// How to run `command` with at most `threads`, with the same output and the same key in a compiler
// cache. Nothing if there is no such way, or no need. It never raises what the user asked for, so
// where that cannot be read it gives one thread. `saw_nvcc`: an earlier attempt was seen to run
// nvcc, though the command may not show it.
std::optional<Narrowing> Narrow(std::string_view command, const Surroundings& around, int threads,
                                bool saw_nvcc);

// Removes what tools say only because they were narrowed.
void DropNarrowingWarnings(std::string& output);

// Whether one of these processes made this file in the temporary folder. nvcc leaves many behind.
bool IsTemporaryOf(std::string_view file_name, std::span<const int> pids);

}  // namespace headroom
