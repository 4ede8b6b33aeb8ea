// Which of a job's processes are its parts, and its workers. FoundPart says what a part is.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "governor/machine.h"
#include "platform/process_trees.h"

namespace headroom {

struct Division {
  Bytes least;            // A process of this size is a part.
  bool compilers = true;  // So is any compiler or linker. Not so inside a job that is one itself.
};

// By the kernel's name for its program.
bool IsCompiler(const ProcessUsage& process);

// The topmost of `processes` that are to become parts.
std::vector<const ProcessUsage*> HeadsOfParts(std::span<const ProcessUsage> processes,
                                              Division division);

// As the governor sees a tree: it knows of no single process.
Usage UsageOf(const TreeUsage& tree);

}  // namespace headroom
