#include "store/workspace.h"

#include "base/path.h"
#include "base/text.h"
#include "store/graph_loader.h"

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
      return Error{
          Concat("creating build directory ", graph_.BuildDir(), ": ", made.error().message)};
    }
  }
  // A log that cannot be recompacted, as in a read-only folder, is still a good log.
  {
    const PhaseTimer timer(options_.times, ".ninja_log load");
    if (const Result<> loaded = build_log_.Load(warnings); !loaded.ok()) {
      return Error{Concat("loading build log ", build_log_.path(), ": ", loaded.error().message)};
    }
    const bool due = build_log_.IsLegacy() || build_log_.NeedsRecompaction();
    if (build_log_.IsLegacy()) build_log_.Migrate(graph_);
    if (due && !options_.dry_run) (void)build_log_.Recompact(graph_);
  }
  const PhaseTimer timer(options_.times, ".ninja_deps load");
  if (const Result<> loaded = deps_log_.Load(warnings); !loaded.ok()) {
    return Error{Concat("loading deps log ", deps_log_.path(), ": ", loaded.error().message)};
  }
  if (deps_log_.NeedsRecompaction() && !options_.dry_run) (void)deps_log_.Recompact();
  return {};
}

Result<> Workspace::Recompact() {
  Result<> result;
  if (build_log_.existed()) result = build_log_.Recompact(graph_);
  if (result.ok() && deps_log_.existed()) result = deps_log_.Recompact();
  if (!result.ok()) return Error{"failed recompaction: " + result.error().message};
  return {};
}

}  // namespace headroom
