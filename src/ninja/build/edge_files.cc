// An attempt that is evicted, interrupted or killed must leave its edge as it found it, or the next
// one would trip over, or trust, what is half made. Before each attempt we note what its outputs
// are, and write the file system's time to the journal. Undoing it compares the outputs with those
// notes; after ninja itself was killed only the time is left to go by. Files and links that changed
// are removed. A folder is removed only if the attempt made it and no other edge uses it, and even
// then whatever is older than the attempt stays.
#include "ninja/build/edge_files.h"

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/duration.h"
#include "base/path.h"
#include "base/text.h"
#include "ninja/parse/depfile.h"
#include "ninja/parse/show_includes.h"

namespace headroom {
namespace {

using Severity = BuildListener::Severity;

// Despite its name it locks nothing. Touching it reads the file system's clock, which is coarser
// than ours and may be another machine's.
constexpr std::string_view kClockFileName = ".ninja_lock";

bool MeansKilledBySignal(int code) { return code > 128 && code <= 128 + SIGSYS; }

bool IsFileOrLink(const std::optional<FileInfo>& info) {
  return info && (info->IsRegular() || info->IsLink());
}

bool IsFolder(const std::optional<FileInfo>& info) { return info && info->IsDirectory(); }

Result<> InLog(std::string_view log, const Result<>& written) {
  if (written.ok()) return {};
  return Error{Concat("Error writing to ", log, " log: ", written.error().message)};
}

}  // namespace

EdgeFiles::EdgeFiles(Workspace& workspace, Plan& plan, const BuildOptions& options,
                     BuildListener& listener)
    : workspace_(workspace),
      directory_(workspace.directory()),
      graph_(workspace.graph()),
      plan_(plan),
      options_(options),
      listener_(listener),
      journal_(directory_, workspace.StatePath(kJournalName)) {
  for (const auto& [output, note] : journal_.abandoned()) {
    const EdgeId edge = ProducerOf(output);
    if (edge == kNone<EdgeId> || graph_.IsPhony(edge)) continue;
    const auto [entry, is_new] = abandoned_since_.try_emplace(edge, note.start);
    entry->second = std::min(entry->second, note.start);
    if (is_new) plan_.ForceDirty(edge, Concat("an earlier build left ", output, " unfinished"));
  }
}

void EdgeFiles::Close() {
  if (options_.dry_run) return;
  if (clock_file_.valid()) {
    clock_file_ = Fd();
    (void)directory_.Remove(workspace_.StatePath(kClockFileName));  // A leftover is harmless.
  }
  journal_.Close([this](std::string_view first_output) {
    const EdgeId edge = ProducerOf(first_output);
    return edge != kNone<EdgeId> &&
           std::any_of(
               graph_.Outputs(edge).begin(), graph_.Outputs(edge).end(),
               [this](NodeId node) { return directory_.StatName(graph_.Path(node)).has_value(); });
  });
}

EdgeId EdgeFiles::ProducerOf(std::string_view path) const {
  const NodeId node = graph_.Find(path);
  return node == kNone<NodeId> ? kNone<EdgeId> : graph_.Producer(node);
}

Result<AttemptFiles> EdgeFiles::Prepare(EdgeId edge) {
  AttemptFiles files{.edge = edge};
  ASSIGN_OR_RETURN(files.depfile, graph_.Evaluate(edge, Key::kDepfile));
  ASSIGN_OR_RETURN(files.rspfile, graph_.Evaluate(edge, Key::kRspfile));
  if (!options_.dry_run) {
    workspace_.Detach();
    RemoveAbandonedOutputs(edge);
    started_.resize(graph_.edge_count());
    started_[Index(edge)] = true;
  }

  for (const NodeId output : graph_.Outputs(edge)) {
    files.outputs.push_back({graph_.Path(output), directory_.StatName(graph_.Path(output))});
  }
  // Before the directories are made, since one of them may be an output, and so the attempt's.
  const Result<Timestamp> start = options_.dry_run ? 0 : ReadStartTime(files);
  for (const auto& [path, before] : files.outputs) {
    if (!before) RETURN_IF_ERROR(directory_.MakeDirectories(ParentPath(path)));
  }
  if (!files.depfile.empty()) {
    files.depfile_before = directory_.StatName(files.depfile);
    RETURN_IF_ERROR(directory_.MakeDirectories(ParentPath(files.depfile)));
  }
  if (start.ok()) {
    files.start = *start;
  } else {
    listener_.OnMessage(Severity::kError, start.error().message);
  }
  if (!files.rspfile.empty()) {
    ASSIGN_OR_RETURN(const std::string content, graph_.Evaluate(edge, Key::kRspfileContent));
    RETURN_IF_ERROR(directory_.Write(files.rspfile, content));
  }
  if (options_.dry_run) return files;

  // A generator may run `-t restat`, which replaces the log. If it cannot even be created, the
  // attempt to record this edge will say so.
  if (graph_.IsGenerator(edge)) (void)workspace_.build_log().Close();

  // Without a journal we are as safe as Ninja, and on a full disk the command may be `clean`.
  const Result<> noted = journal_.Note(files.outputs.front().path, files.start);
  if (!noted.ok() && !std::exchange(journal_has_failed_, true)) {
    listener_.OnMessage(Severity::kWarning, Concat("writing ", workspace_.StatePath(kJournalName),
                                                   ": ", noted.error().message));
  }
  return files;
}

Result<Timestamp> EdgeFiles::ReadFileSystemClock() {
  if (!clock_file_.valid()) {
    const std::string path = workspace_.StatePath(kClockFileName);
    Result<Fd> file = directory_.OpenFile(path, OpenFor::kAppending);
    if (!file.ok()) {
      return Error{Concat("WriteFile(", path, "): Unable to create file. ", file.error().message)};
    }
    clock_file_ = *std::move(file);
  }
  const Result<Timestamp> now = Touch(clock_file_);
  return now.ok() ? *now : 0;
}

// A folder that was made within this tick of the clock would pass for the attempt's own work, so
// then we wait for the next tick.
Result<Timestamp> EdgeFiles::ReadStartTime(const AttemptFiles& files) {
  constexpr int kLongestTickMs = 20;
  ASSIGN_OR_RETURN(Timestamp start, ReadFileSystemClock());
  for (const auto& [path, before] : files.outputs) {
    if (!IsFolder(before)) continue;
    for (int waited = 0; waited < kLongestTickMs && IsBornSince(path, start); ++waited) {
      std::this_thread::sleep_for(1ms);
      ASSIGN_OR_RETURN(start, ReadFileSystemClock());
    }
  }
  return start;
}

bool EdgeFiles::IsBornSince(std::string_view path, Timestamp start) const {
  return start != 0 && directory_.BirthTime(path) >= start;
}

// Without its manifest a build could not even try the generator again.
bool EdgeFiles::KeepsPartialOutputs(EdgeId edge) const {
  return graph_.IsGenerator(edge) || edge == ProducerOf(CanonicalPath(options_.manifest));
}

// Running the command again is not enough, since it may append to its output or trust one that
// looks new.
void EdgeFiles::RemoveAbandonedOutputs(EdgeId edge) {
  const auto since = abandoned_since_.find(edge);
  if (since == abandoned_since_.end() || since->second == 0 || KeepsPartialOutputs(edge)) return;
  for (const NodeId output : graph_.Outputs(edge)) {
    const std::string_view path = graph_.Path(output);
    const std::optional<FileInfo> now = directory_.StatName(path);
    if (IsFileOrLink(now) && now->mtime >= since->second) Remove(path);
    if (IsFolder(now) && IsBornSince(path, since->second)) RemoveFolder(path, edge, since->second);
  }
}

// Whether another edge has put, or may now be putting, files there. This searches the whole graph,
// but only when a folder is about to be removed.
bool EdgeFiles::IsSharedFolder(std::string_view folder, EdgeId owner) const {
  const std::string prefix = Concat(folder, '/');
  for (const EdgeId edge : graph_.Edges()) {
    if (edge == owner || graph_.IsPhony(edge)) continue;
    const bool started = !started_.empty() && started_[Index(edge)];
    for (const NodeId output : graph_.Outputs(edge)) {
      const std::string_view path = graph_.Path(output);
      if (path.starts_with(prefix) && (started || directory_.StatName(path))) return true;
    }
    if (!started) continue;
    for (const Key key : {Key::kDepfile, Key::kRspfile}) {
      const Result<std::string> path = graph_.Evaluate(edge, key);
      if (path.ok() && CanonicalPath(*path).starts_with(prefix)) return true;
    }
  }
  return false;
}

void EdgeFiles::RemoveFolder(std::string_view folder, EdgeId owner, Timestamp start) {
  if (IsSharedFolder(folder, owner)) return;
  const Result<bool> removed = directory_.RemoveTree(folder, start);
  if (!removed.ok()) listener_.OnMessage(Severity::kError, removed.error().message);
}

Result<> EdgeFiles::CollectDeps(AttemptFiles& files, std::string& output) {
  if (!graph_.HasDeps(files.edge)) return {};
  ASSIGN_OR_RETURN(const std::string type, graph_.Evaluate(files.edge, Key::kDeps));
  if (type == "gcc") return CollectDepfile(files);
  if (type != "msvc") return Error{Concat("unknown deps type '", type, "'"), /*fatal=*/true};

  ASSIGN_OR_RETURN(const std::string prefix, graph_.Evaluate(files.edge, Key::kMsvcDepsPrefix));
  ShowIncludes shown = FilterShowIncludes(output, prefix);
  output = std::move(shown.output);
  for (const std::string& path : shown.includes) files.discovered.push_back(graph_.Intern(path));
  return {};
}

Result<> EdgeFiles::CollectDepfile(AttemptFiles& files) {
  if (files.depfile.empty()) return Error{"edge with deps=gcc but no depfile makes no sense"};
  ASSIGN_OR_RETURN(const std::optional<FileContents> contents, directory_.Read(files.depfile));
  if (!contents || contents->text().empty()) return {};

  ASSIGN_OR_RETURN(const Depfile depfile, ParseDepfile(contents->text()));
  std::string buffer;
  for (const std::string& path : depfile.prerequisites) {
    files.discovered.push_back(graph_.Intern(CanonicalPath(path, buffer)));
  }
  if (!options_.keep_depfiles) RETURN_IF_ERROR(directory_.Remove(files.depfile));
  return {};
}

Result<PlanChange> EdgeFiles::Commit(const AttemptFiles& files, EdgeRun run) {
  Result<PlanChange> change = FinishAndLog(files, run);
  // Last, so that a kill between the two logs' records also leaves the edge dirty.
  journal_.StrikeOut(files.outputs.front().path);
  // Any of the outputs may have come first when the edge was abandoned.
  for (const AttemptFiles::File& output : files.outputs) journal_.StrikeOutAbandoned(output.path);
  return change;
}

// Returns the outputs that did not change, and moves `recorded` on from the start time if the
// outputs themselves are the better witness.
Result<std::vector<NodeId>> EdgeFiles::Restat(const AttemptFiles& files,
                                              Timestamp& recorded) const {
  std::vector<NodeId> unchanged;
  const bool restat = graph_.IsRestat(files.edge);
  if (options_.dry_run || !(restat || graph_.IsGenerator(files.edge) || files.start == 0)) {
    return unchanged;
  }
  Timestamp newest = files.start;
  for (const NodeId output : graph_.Outputs(files.edge)) {
    ASSIGN_OR_RETURN(const Timestamp mtime, directory_.Mtime(graph_.Path(output)));
    newest = std::max(newest, mtime);
    if (restat && mtime == plan_.ScannedMtime(output)) unchanged.push_back(output);
  }
  if (unchanged.empty()) recorded = newest;
  return unchanged;
}

Result<PlanChange> EdgeFiles::FinishAndLog(const AttemptFiles& files, EdgeRun run) {
  run.mtime = files.start;
  ASSIGN_OR_RETURN(const std::vector<NodeId> unchanged, Restat(files, run.mtime));
  ASSIGN_OR_RETURN(PlanChange change, plan_.Finish(files.edge, unchanged));
  if (!files.rspfile.empty() && !options_.keep_rspfiles) Remove(files.rspfile);
  if (options_.dry_run) return change;

  RETURN_IF_ERROR(InLog("build", workspace_.build_log().Record(graph_, files.edge, run)));
  if (!graph_.HasDeps(files.edge)) return change;
  for (const NodeId output : graph_.Outputs(files.edge)) {
    ASSIGN_OR_RETURN(const Timestamp mtime, directory_.Mtime(graph_.Path(output)));
    RETURN_IF_ERROR(InLog("deps", workspace_.deps_log().Record(output, mtime, files.discovered)));
  }
  return change;
}

void EdgeFiles::Leave(const AttemptFiles& files, int code) {
  // A command that gave up had the chance to tidy its outputs. One that was killed had none.
  if (!MeansKilledBySignal(code)) journal_.StrikeOut(files.outputs.front().path);
}

// The journal's note stays, for the sake of whatever else the attempt changed.
void EdgeFiles::Undo(const AttemptFiles& files) {
  if (KeepsPartialOutputs(files.edge)) return;
  const auto undo = [&](std::string_view path, const std::optional<FileInfo>& before) {
    const std::optional<FileInfo> now = directory_.StatName(path);
    if (now == before) return;
    if (IsFileOrLink(now)) Remove(path);
    // As after `rm -rf $out; mkdir $out`, a folder can be new although there was one before.
    if (IsFolder(now) && (!IsFolder(before) || IsBornSince(path, files.start))) {
      RemoveFolder(path, files.edge, files.start);
    }
  };
  for (const auto& [path, before] : files.outputs) undo(path, before);
  if (!files.depfile.empty()) undo(files.depfile, files.depfile_before);
}

void EdgeFiles::CleanUp(const AttemptFiles& files) {
  if (KeepsPartialOutputs(files.edge)) return;  // The journal's note has it run again.
  Undo(files);
  bool is_clean = true;
  for (const NodeId output : graph_.Outputs(files.edge)) {
    const Result<Timestamp> mtime = directory_.Mtime(graph_.Path(output));
    // An untouched output must still go if the depfile does, which alone may have shown it stale.
    if (!files.depfile.empty() || !mtime.ok() || *mtime != plan_.ScannedMtime(output)) {
      is_clean &= Remove(graph_.Path(output));
    }
  }
  if (!files.depfile.empty()) Remove(files.depfile);
  if (is_clean) journal_.StrikeOut(files.outputs.front().path);
}

bool EdgeFiles::Remove(std::string_view path) {
  const Result<bool> removed = directory_.Remove(path);
  if (!removed.ok()) listener_.OnMessage(Severity::kError, removed.error().message);
  return removed.ok();
}

}  // namespace headroom
