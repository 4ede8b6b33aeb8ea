#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "ninja/graph/tables.h"
#include "platform/parallel.h"

namespace headroom {

struct ParseOptions {
  bool phony_cycle_is_error = false;
  FastPaths fast_paths = FastPaths::kOff;
};

// Calls `parse` on the text of the file at `path`, with a NUL after it. An error says only why
// the file could not be read.
using ManifestReader = std::function<Result<>(
    const std::string& path, const std::function<void(std::string_view text)>& parse)>;

// Reads the manifest at `path` and all that it includes. Warnings are appended even if it fails;
// the tables keep them too, for the snapshot to repeat.
Result<GraphTables> ParseManifest(const std::string& path, const ManifestReader& read,
                                  const ParseOptions& options, std::vector<std::string>& warnings);

}  // namespace headroom
