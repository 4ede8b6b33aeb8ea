#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace headroom {

// Whether to use threads, the graph snapshot and the other shortcuts, none of which may change a
// result. Tests run everything with them off and forced.
enum class FastPaths : uint8_t {
  kOff,
  kAuto,    // Where the work is large enough to gain.
  kForced,  // Even on the smallest graph.
};

// NINJA_FAST_PATHS is "off" or "force"; anything else means kAuto.
FastPaths FastPathsFromEnvironment();

// Calls `work(first, last)` on batches that together cover [0, count), from several threads if
// there are several batches. All the threads have ended when it returns.
void ParallelFor(FastPaths fast_paths, size_t count, size_t batch_size,
                 const std::function<void(size_t first, size_t last)>& work);

}  // namespace headroom
