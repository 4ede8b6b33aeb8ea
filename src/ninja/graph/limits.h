#pragma once

#include <cstddef>

namespace headroom {

// Bounds far above real use, so that a runaway manifest gets an error instead of all the memory
// or time there is. doc/manifest.md states them.
inline constexpr size_t kMaxValueMiB = 64;           // One expanded value.
inline constexpr size_t kMaxGraphMiB = 1024;         // All paths, distinct values and statements.
inline constexpr size_t kMaxReferences = 1'000'000;  // Variables followed to expand one rule key.
inline constexpr size_t kMaxIncludeDepth = 100;
inline constexpr size_t kMaxFilesRead = 1'000'000;

}  // namespace headroom
