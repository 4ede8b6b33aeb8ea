// A job may be a whole build or test run, whose processes do not fit together though each would by
// itself. Such a job is *divided*: each compiler in it and each other large process becomes a
// *part*, with all that it starts, and is governed as a job that cannot be run again. What is left
// is the build tool and its small helpers.
#pragma once

#include <span>
#include <string_view>
#include <vector>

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

}  // namespace headroom
