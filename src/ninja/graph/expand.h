#pragma once

#include <string>

#include "base/result.h"
#include "ninja/graph/tables.h"

namespace headroom {

// Each of these overwrites `value`, so that a caller can reuse one buffer for many edges.

// The value of `key` for `edge`, which need not be in the tables yet.
Result<> Expand(const GraphTables& tables, const EdgeRow& edge, Key key, std::string& value);

// What the build log's hash covers: the command, and any response file's content.
Result<> ExpandHashedText(const GraphTables& tables, const EdgeRow& edge, std::string& value);

// Sets the edge's command hash and flags, which are all that a build with no work needs of its
// variables. Every file must have been read, since an edge sees the final value of each variable.
Result<> Digest(const GraphTables& tables, EdgeRow& edge, std::string& scratch);

}  // namespace headroom
