#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/phase_times.h"
#include "ninja/graph/graph.h"
#include "ninja/store/build_log.h"
#include "ninja/store/deps_log.h"
#include "platform/directory.h"
#include "platform/parallel.h"

namespace headroom {

struct WorkspaceOptions {
  std::string manifest = "build.ninja";
  bool phony_cycle_is_error = false;  // -w phonycycle=err
  // Also create `builddir`, load both logs, recompact them if due, and keep the snapshot fresh.
  // Without it both logs are empty and nothing is written.
  bool load_logs = true;
  bool dry_run = false;  // Create, recompact and save nothing.
  FastPaths fast_paths = FastPathsFromEnvironment();
  PhaseTimes* times = nullptr;  // For -d stats; must outlive the workspace.
};

// A build directory's graph and logs, as of one reading of the manifest.
class Workspace {
 public:
  // `directory` must outlive the workspace. Warnings are appended even if it fails; like errors,
  // they lack the "ninja: warning: " prefix. A manifest error may end in a newline of its own.
  static Result<std::unique_ptr<Workspace>> Load(const Directory& directory,
                                                 WorkspaceOptions options,
                                                 std::vector<std::string>& warnings);

  const Directory& directory() const { return directory_; }
  const WorkspaceOptions& options() const { return options_; }
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  BuildLog& build_log() { return build_log_; }
  const BuildLog& build_log() const { return build_log_; }
  DepsLog& deps_log() { return deps_log_; }
  const DepsLog& deps_log() const { return deps_log_; }

  // Where a state file such as ".ninja_lock" belongs: in `builddir`, if that is set.
  std::string StatePath(std::string_view name) const;

  // The snapshot and the deps log are mapped, which is what makes a no-op build fast. Call this
  // before any command runs: it copies them, so that a command may do as it likes with the files.
  void Detach();

  // Rewrites whichever logs exist. Error: "failed recompaction: REASON".
  Result<> Recompact();

 private:
  Workspace(const Directory& directory, WorkspaceOptions options, GraphTables tables,
            std::optional<FileContents> snapshot);
  Result<> LoadLogs(std::vector<std::string>& warnings);
  Result<> ReadLogs(std::vector<std::string>& warnings);

  const Directory& directory_;
  WorkspaceOptions options_;
  std::optional<FileContents> snapshot_;  // The graph's tables may lie in it.
  bool detached_ = false;
  Graph graph_;
  BuildLog build_log_;
  DepsLog deps_log_;
};

}  // namespace headroom
