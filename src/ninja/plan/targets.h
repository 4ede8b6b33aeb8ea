#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "ninja/store/workspace.h"

namespace headroom {

// The node that a command-line argument names: a path, perhaps relative to `builddir`, or "PATH^"
// for the first thing made from it. The error suggests a spelling where it can.
Result<NodeId> FindTarget(const Workspace& workspace, std::string_view name);

// Each of `names`, or the default targets if there are none.
Result<std::vector<NodeId>> FindTargets(const Workspace& workspace,
                                        std::span<const std::string> names);

}  // namespace headroom
