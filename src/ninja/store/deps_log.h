#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "ninja/graph/graph.h"
#include "ninja/store/log_file.h"

namespace headroom {

inline constexpr std::string_view kDepsLogName = ".ninja_deps";

// A list of nodes, read in place from the mapped log and translated from its numbering.
class DepList {
 public:
  struct Iterator {
    const DepList* list;
    size_t index;
    NodeId operator*() const { return (*list)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  DepList() = default;
  DepList(std::span<const uint32_t> ids, const Table<NodeId>& nodes) : ids_(ids), nodes_(&nodes) {}

  size_t size() const { return ids_.size(); }
  NodeId operator[](size_t index) const { return (*nodes_)[ids_[index]]; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  std::span<const uint32_t> ids_;
  const Table<NodeId>* nodes_ = nullptr;
};

// What an output was found to depend on when it was last built. Lasts as long as the log does.
struct DepsRecord {
  Timestamp mtime = 0;  // The output's, at that time.
  DepList inputs;
};

// `.ninja_deps`; see doc/formats.md. Errors are the system's reason alone.
class DepsLog {
 public:
  // An empty log. `directory` and `graph` must outlive it.
  DepsLog(const Directory& directory, std::string path, Graph& graph);

  // Every path in the file becomes a node of the graph. Damage is cut off, with a warning.
  Result<> Load(std::vector<std::string>& warnings);
  // From now on nothing that is done to the file changes what has been read from it.
  void Detach();
  // Takes records from `bytes`, which follow the header, are aligned to 4 and must outlive the log.
  // Returns how many bytes were sound.
  size_t Parse(std::string_view bytes);

  const std::string& path() const { return file_.path(); }
  bool existed() const { return numbering().contents.has_value(); }

  std::optional<DepsRecord> Find(NodeId output) const;
  // The nodes that have a record, in the log's order.
  std::vector<NodeId> Outputs() const;
  size_t output_count() const { return numbering().output_count; }
  // Every node that the log names, in any role.
  std::span<const NodeId> Paths() const {
    return {numbering().nodes.begin(), numbering().nodes.end()};
  }
  // Whether an edge with `deps` still makes `output`.
  bool IsLive(NodeId output) const;

  // Appends a record for `output`, unless it would repeat the last one.
  Result<> Record(NodeId output, Timestamp mtime, std::span<const NodeId> inputs);

  bool NeedsRecompaction() const;
  // Rewrites the file with the last record of each live output.
  Result<> Recompact();

 private:
  // One version of the file. Rewriting it, here or in another process, begins a new one.
  struct Numbering {
    std::optional<FileContents> contents;
    Table<NodeId> nodes;             // By the file's id.
    Table<const uint32_t*> records;  // By the file's id; null if there is none.
    Table<uint32_t, NodeId> ids;
    size_t record_count = 0;
    size_t output_count = 0;
    uint64_t sound_size = 0;  // How much of the file has been read or written.
  };

  Numbering& numbering() { return numberings_.back(); }
  const Numbering& numbering() const { return numberings_.back(); }
  bool ParsePath(std::span<const uint32_t> record);
  bool ParseDeps(std::span<const uint32_t> record);
  size_t ParseCopy(std::string_view bytes);
  Result<> CatchUp();
  Result<> Reload();

  LogFile file_;
  Graph* graph_;
  bool detached_ = false;
  uint64_t open_inode_ = 0;
  std::deque<Numbering> numberings_;  // The old ones are kept for the lists handed out.
  Arena<uint32_t> appended_;
};

}  // namespace headroom
