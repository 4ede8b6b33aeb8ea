#include "ninja/store/graph_loader.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/hash.h"
#include "ninja/parse/manifest.h"
#include "ninja/store/log_file.h"
#include "ninja/store/snapshot.h"
#include "ninja/store/workspace.h"

namespace headroom {
namespace {

constexpr Bytes kLargestManifest = 16_GiB;  // Android's have several.

// A smaller manifest is parsed in about the time it takes to check a snapshot.
constexpr uint64_t kSmallestSavedManifest = 128 << 10;

// The coarsest tick of any file system's clock. A file that was read within a tick of its last
// change may have changed again with no trace in its timestamps.
constexpr Timestamp kClockTick = 2'000'000'000;

Timestamp WallClockNow() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool MaySaveSnapshot(const WorkspaceOptions& options) {
  return options.fast_paths != FastPaths::kOff && options.load_logs && !options.dry_run;
}

// The snapshot is only a cache, so a full or read-only folder is no reason to fail.
void SaveIfPossible(const Directory& directory, const WorkspaceOptions& options,
                    const GraphSnapshot& snapshot) {
  const PhaseTimer timer(options.times, "snapshot save");
  (void)SaveSnapshot(directory, SnapshotPath(options.manifest), snapshot);
}

enum class SourceState : uint8_t { kVouchedFor, kSameContent, kChanged };

// Timestamps settle the matter if they are unchanged and old enough. Otherwise the content does,
// so that a copied folder, or a generator that wrote the same again, costs no parse.
SourceState CheckSource(const Directory& directory, std::string_view path, SourceFile& source,
                        Timestamp trusted_before) {
  const Result<std::optional<FileInfo>> status = directory.Stat(path);
  const FileInfo info = status.ok() ? status->value_or(FileInfo()) : FileInfo();
  if (!info.IsRegular() || info.size != source.info.size) return SourceState::kChanged;
  if (info == source.info && info.ctime < trusted_before) return SourceState::kVouchedFor;
  const Result<FileContents> contents = directory.ReadExisting(path, kLargestManifest);
  if (!contents.ok() || Hash(contents->text()) != source.content_hash) return SourceState::kChanged;
  source.info = contents->info();
  return SourceState::kSameContent;
}

// The worst state of any source. Brings their recorded FileInfo up to date.
SourceState CheckSources(const Directory& directory, GraphSnapshot& snapshot, Timestamp saved_at,
                         FastPaths fast_paths) {
  constexpr size_t kFilesPerBatch = 128;
  // `saved_at` is by the file system's clock, which may run behind ours.
  const Timestamp trusted_before =
      std::max(std::min(snapshot.read_at, saved_at), kClockTick) - kClockTick;
  Table<SourceFile> sources;
  sources.Append({snapshot.sources.begin(), snapshot.sources.end()});
  std::atomic<bool> changed = false;
  std::atomic<bool> reread = false;
  ParallelFor(fast_paths, sources.size(), kFilesPerBatch, [&](size_t first, size_t last) {
    for (size_t i = first; i < last && !changed; ++i) {
      const SourceState state =
          CheckSource(directory, snapshot.tables.View(sources[i].path), sources[i], trusted_before);
      if (state == SourceState::kChanged) changed = true;
      if (state == SourceState::kSameContent) reread = true;
    }
  });
  snapshot.sources = std::move(sources);
  if (changed) return SourceState::kChanged;
  return reread ? SourceState::kSameContent : SourceState::kVouchedFor;
}

std::optional<LoadedGraph> LoadFromSnapshot(const Directory& directory,
                                            const WorkspaceOptions& options) {
  const PhaseTimer timer(options.times, "snapshot load");
  Result<std::optional<FileContents>> mapped =
      MapStored(directory.fd(), SnapshotPath(options.manifest), kLargestStateFile);
  std::optional<FileContents> file = mapped.ok() ? *std::move(mapped) : std::nullopt;
  if (!file) return std::nullopt;
  std::optional<GraphSnapshot> snapshot = DecodeSnapshot(file->text());
  if (!snapshot || snapshot->key != SnapshotKey(options.manifest, options.phony_cycle_is_error)) {
    return std::nullopt;
  }
  const Timestamp now = WallClockNow();
  const SourceState state =
      CheckSources(directory, *snapshot, file->info().mtime, options.fast_paths);
  if (state == SourceState::kChanged) return std::nullopt;
  // Once the sources have aged, saving again spares later runs from reading them.
  const auto has_aged = [now](const SourceFile& source) {
    return source.info.ctime < now - kClockTick;
  };
  if (state == SourceState::kSameContent && MaySaveSnapshot(options) &&
      std::all_of(snapshot->sources.begin(), snapshot->sources.end(), has_aged)) {
    snapshot->read_at = now;
    SaveIfPossible(directory, options, *snapshot);
  }
  return LoadedGraph{std::move(file), std::move(snapshot->tables)};
}

Result<LoadedGraph> LoadByParsing(const Directory& directory, const WorkspaceOptions& options,
                                  std::vector<std::string>& warnings) {
  GraphSnapshot snapshot{.key = SnapshotKey(options.manifest, options.phony_cycle_is_error),
                         .read_at = WallClockNow()};
  bool saving = MaySaveSnapshot(options);
  std::vector<std::string> paths;
  uint64_t total_size = 0;
  const auto read = [&](const std::string& path, const auto& parse) -> Result<> {
    ASSIGN_OR_RETURN(const FileContents contents, directory.ReadExisting(path, kLargestManifest));
    saving = saving && contents.info().IsRegular();  // A pipe cannot be read twice.
    if (saving) {
      paths.push_back(path);
      snapshot.sources.Add({.info = contents.info(), .content_hash = Hash(contents.text())});
      total_size += contents.text().size();
    }
    parse(contents.text());
    return {};
  };
  {
    const PhaseTimer timer(options.times, "manifest parse");
    ASSIGN_OR_RETURN(snapshot.tables,
                     ParseManifest(options.manifest, read,
                                   {options.phony_cycle_is_error, options.fast_paths}, warnings));
  }
  if (saving &&
      (total_size >= kSmallestSavedManifest || options.fast_paths == FastPaths::kForced)) {
    for (uint32_t i = 0; i < paths.size(); ++i) {
      snapshot.sources[i].path = snapshot.tables.text.Append(paths[i]);
    }
    SaveIfPossible(directory, options, snapshot);
  }
  return LoadedGraph{std::nullopt, std::move(snapshot.tables)};
}

}  // namespace

Result<LoadedGraph> LoadGraph(const Directory& directory, const WorkspaceOptions& options,
                              std::vector<std::string>& warnings) {
  if (options.fast_paths != FastPaths::kOff) {
    if (std::optional<LoadedGraph> graph = LoadFromSnapshot(directory, options)) {
      for (const Text warning : graph->tables.warnings) {
        warnings.emplace_back(graph->tables.View(warning));
      }
      return *std::move(graph);
    }
  }
  return LoadByParsing(directory, options, warnings);
}

}  // namespace headroom
