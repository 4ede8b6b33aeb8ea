#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/hash_index.h"
#include "ninja/graph/graph.h"
#include "ninja/store/log_file.h"
#include "sizes/job_record.h"

namespace headroom {

inline constexpr std::string_view kBuildLogName = ".ninja_log";

// The last successful run of the command that made one output, whatever that command was.
struct LogEntry {
  std::string_view output;
  int32_t start_ms = 0;
  int32_t end_ms = 0;
  Timestamp mtime = 0;
  uint64_t command_hash = 0;
  std::string_view notes;  // The space-separated `key=value` words after the hash.

  // What the notes say of the job's size, if anything.
  std::optional<JobRecord> record() const;
};

// A successful run of an edge. Without a record, the notes of its last run are kept.
struct EdgeRun {
  int32_t start_ms = 0;
  int32_t end_ms = 0;
  Timestamp mtime = 0;
  std::optional<JobRecord> record{};
};

// `.ninja_log`; see doc/formats.md. Errors are the system's reason alone.
class BuildLog {
 public:
  // An empty log. `directory` must outlive it.
  BuildLog(const Directory& directory, std::string path);

  // A missing file is an empty log. So is one of an unknown version, which is deleted with a
  // warning.
  Result<> Load(std::vector<std::string>& warnings);
  // Takes the entries from `text`, which must outlive the log. False for an unknown version.
  bool Parse(std::string_view text);

  const std::string& path() const { return file_.path(); }
  bool existed() const { return existed_; }

  // Null if there is none. Valid until the next Record.
  const LogEntry* Find(std::string_view output) const;
  // Makes a Find that comes a little later faster.
  void Prefetch(std::string_view output) const;
  // One for each output, in order of first appearance.
  std::span<const LogEntry> entries() const { return {entries_.begin(), entries_.end()}; }

  // Appends a line for each of the edge's outputs.
  Result<> Record(const Graph& graph, EdgeId edge, const EdgeRun& run);
  // Call before a generator runs, since it may rewrite the file. Creates the file if it is absent.
  Result<> Close();

  // Whether it is a v5 or v6 log. Migrate must then come before Record.
  bool IsLegacy() const;
  // Converts, in memory, the hashes of commands that are still in `graph`. Recompact saves them.
  void Migrate(const Graph& graph);

  bool NeedsRecompaction() const;
  // Rewrites the file with a line for each output that an edge makes or that is on disk.
  Result<> Recompact(const Graph& graph);
  // Rewrites the file with the present mtimes of `outputs`, or of all if none is given.
  Result<> Restat(std::span<const std::string> outputs);

 private:
  void Put(const LogEntry& entry);
  uint32_t FindRow(std::string_view output, uint64_t hash) const;
  Result<> Rewrite();

  LogFile file_;
  bool existed_ = false;
  std::optional<FileContents> contents_;
  Arena<char> text_;  // Of the entries recorded since.
  Table<LogEntry> entries_;
  HashIndex<uint32_t> by_output_;
  int version_;
  size_t line_count_ = 0;
};

}  // namespace headroom
