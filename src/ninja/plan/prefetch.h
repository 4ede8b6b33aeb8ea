#pragma once

#include <limits>
#include <span>

#include "ninja/store/workspace.h"

namespace headroom {

inline constexpr Timestamp kUnknownMtime = std::numeric_limits<Timestamp>::min();

// Looks up, on several threads, the mtimes that a scan of `targets` is about to need. A node that
// it did not reach, or could not stat, has kUnknownMtime; the scan then tries for itself, and so
// reports errors in its own order.
Table<Timestamp, NodeId> PrefetchMtimes(const Workspace& workspace,
                                        std::span<const NodeId> targets);

}  // namespace headroom
