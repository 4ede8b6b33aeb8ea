#pragma once

// The graph's tables saved as they lie in memory, so that the next run maps them instead of
// parsing. It is only a cache: on any doubt the manifest is parsed. See doc/formats.md.

#include <optional>
#include <string>
#include <string_view>

#include "ninja/graph/tables.h"
#include "platform/directory.h"

namespace headroom {

// One of the files that a graph was parsed from.
struct SourceFile {
  Text path;
  FileInfo info;
  uint64_t content_hash = 0;
};

struct GraphSnapshot {
  uint64_t key = 0;       // Stands for all else that the graph depends on; see SnapshotKey.
  Timestamp read_at = 0;  // Just before the sources were looked at.
  Table<SourceFile> sources;
  GraphTables tables;
};

// Relative to the working directory, since `builddir` is not known until the graph is.
std::string SnapshotPath(std::string_view manifest);

// Covers the program's version, the manifest's name and the options that affect parsing.
uint64_t SnapshotKey(std::string_view manifest, bool phony_cycle_is_error);

// The tables borrow from `bytes`, which must be aligned to 8. nullopt if they are damaged or of
// another format.
std::optional<GraphSnapshot> DecodeSnapshot(std::string_view bytes);
// The same without the checksum, which a fuzzer could never satisfy.
std::optional<GraphSnapshot> DecodeUncheckedSnapshot(std::string_view bytes);

Result<> SaveSnapshot(const Directory& directory, std::string_view path,
                      const GraphSnapshot& snapshot);

}  // namespace headroom
