#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "ninja/graph/tables.h"
#include "platform/directory.h"

namespace headroom {

struct WorkspaceOptions;

struct LoadedGraph {
  std::optional<FileContents> storage;  // The snapshot that the tables lie in, if they do.
  GraphTables tables;
};

// The graph of the manifest as it is now: from the snapshot if that still holds, else by parsing.
Result<LoadedGraph> LoadGraph(const Directory& directory, const WorkspaceOptions& options,
                              std::vector<std::string>& warnings);

}  // namespace headroom
