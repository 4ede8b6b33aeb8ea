#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"
#include "ninja/graph/graph.h"
#include "platform/directory.h"

namespace headroom {

// Reads a dyndep file's statements, interning their paths. A NUL must follow `text`.
Result<std::vector<DyndepAddition>> ParseDyndep(std::string_view file_name, std::string_view text,
                                                Graph& graph);

// Reads the dyndep file `file` and extends the edges bound to it. Does nothing unless
// graph.IsPendingDyndep(file), so it is tried at most once and `file` may be kNone.
Result<> LoadDyndepFile(const Directory& directory, Graph& graph, NodeId file);

}  // namespace headroom
