#include "ninja/store/workspace.h"

#include <utility>

#include "base/path.h"
#include "base/text.h"
#include "ninja/store/graph_loader.h"
#include "ninja/store/journal.h"

namespace headroom {

Result<std::unique_ptr<Workspace>> Workspace::Load(const Directory& directory,
                                                   WorkspaceOptions options,
                                                   std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(LoadedGraph graph, LoadGraph(directory, options, warnings));
  std::unique_ptr<Workspace> workspace(new Workspace(
      directory, std::move(options), std::move(graph.tables), std::move(graph.storage)));
  if (workspace->options().load_logs) RETURN_IF_ERROR(workspace->LoadLogs(warnings));
  return workspace;
}

Workspace::Workspace(const Directory& directory, WorkspaceOptions options, GraphTables tables,
                     std::optional<FileContents> snapshot)
    : directory_(directory),
      options_(std::move(options)),
      snapshot_(std::move(snapshot)),
      graph_(std::move(tables)),
      build_log_(directory, StatePath(kBuildLogName)),
      deps_log_(directory, StatePath(kDepsLogName), graph_) {}

std::string Workspace::StatePath(std::string_view name) const {
  return JoinPath(graph_.BuildDir(), name);
}

Result<> Workspace::LoadLogs(std::vector<std::string>& warnings) {
  if (!options_.dry_run) {
    if (const Result<> made = directory_.MakeDirectories(graph_.BuildDir()); !made.ok()) {
      // Ninja reports this as two errors, the second repeating the reason.
      const std::string& failure = made.error().message;
      return Error{Concat(failure, "\nninja: error: creating build directory ", graph_.BuildDir(),
                          failure.substr(failure.rfind(": ")))};
    }
  }
  RETURN_IF_ERROR(ReadLogs(warnings));
  const bool build_log_is_due = build_log_.IsLegacy() || build_log_.NeedsRecompaction();
  if (!build_log_is_due && !deps_log_.NeedsRecompaction()) return {};

  const PhaseTimer timer(options_.times, "log recompaction");
  if (build_log_.IsLegacy()) build_log_.Migrate(graph_);
  if (options_.dry_run) return {};
  // A log that cannot be recompacted, as in a read-only folder, is still a good log.
  if (build_log_is_due) (void)build_log_.Recompact(graph_);
  if (deps_log_.NeedsRecompaction()) (void)deps_log_.Recompact();
  return {};
}

// The two can be read at once, since only the deps log touches the graph.
Result<> Workspace::ReadLogs(std::vector<std::string>& warnings) {
  constexpr uint32_t kFewestEdgesForThreads = 1000;
  const bool is_small =
      options_.fast_paths == FastPaths::kAuto && graph_.edge_count() < kFewestEdgesForThreads;
  const PhaseTimer timer(options_.times, "log load");
  Result<> build_log;
  Result<> deps_log;
  std::vector<std::string> deps_warnings;
  ParallelFor(is_small ? FastPaths::kOff : options_.fast_paths, 2, 1, [&](size_t task, size_t) {
    if (task == 0) deps_log = deps_log_.Load(deps_warnings);
    if (task == 1) build_log = build_log_.Load(warnings);
  });
  if (!build_log.ok()) {
    return Error{Concat("loading build log ", build_log_.path(), ": ", build_log.error().message)};
  }
  warnings.insert(warnings.end(), deps_warnings.begin(), deps_warnings.end());
  if (!deps_log.ok()) {
    return Error{Concat("loading deps log ", deps_log_.path(), ": ", deps_log.error().message)};
  }
  // The journal is read later, where going on without it would pass half-made outputs as finished.
  const std::string journal = StatePath(kJournalName);
  const Result<std::optional<FileInfo>> info = directory_.Stat(journal);
  if (info.ok() && *info && std::cmp_greater((*info)->size, kLargestStateFile.count())) {
    return Error{Concat("loading journal ", journal, ": ", LargerThan(kLargestStateFile).message)};
  }
  return {};
}

void Workspace::Detach() {
  if (std::exchange(detached_, true)) return;
  const PhaseTimer timer(options_.times, "copy mapped files");
  if (snapshot_) snapshot_->Detach();
  deps_log_.Detach();
}

Result<> Workspace::Recompact() {
  Result<> result;
  if (build_log_.existed()) result = build_log_.Recompact(graph_);
  if (result.ok() && deps_log_.existed()) result = deps_log_.Recompact();
  if (!result.ok()) return Error{"failed recompaction: " + result.error().message};
  return {};
}

}  // namespace headroom
