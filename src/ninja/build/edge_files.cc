#include "ninja/build/edge_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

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
    const NodeId node = graph_.Find(output);
    const EdgeId edge = node == kNone<NodeId> ? kNone<EdgeId> : graph_.Producer(node);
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
  journal_.Close();
}

Result<AttemptFiles> EdgeFiles::Prepare(EdgeId edge) {
  AttemptFiles files{.edge = edge};
  ASSIGN_OR_RETURN(files.depfile, graph_.Evaluate(edge, Key::kDepfile));
  ASSIGN_OR_RETURN(files.rspfile, graph_.Evaluate(edge, Key::kRspfile));
  if (!options_.dry_run) RemoveAbandonedOutputs(edge);

  for (const NodeId output : graph_.Outputs(edge)) {
    const std::string_view path = graph_.Path(output);
    files.outputs.push_back({path, RegularFile(path)});
    if (!files.outputs.back().before) RETURN_IF_ERROR(directory_.MakeDirectories(ParentPath(path)));
  }
  if (!files.depfile.empty()) {
    files.depfile_before = RegularFile(files.depfile);
    RETURN_IF_ERROR(directory_.MakeDirectories(ParentPath(files.depfile)));
  }
  if (!options_.dry_run) files.start = ReadFileSystemClock();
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

Timestamp EdgeFiles::ReadFileSystemClock() {
  if (!clock_file_.valid()) {
    const std::string path = workspace_.StatePath(kClockFileName);
    Result<Fd> file = directory_.OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC);
    if (!file.ok()) {
      listener_.OnMessage(Severity::kError, Concat("WriteFile(", path, "): Unable to create file. ",
                                                   file.error().message));
      return 0;
    }
    clock_file_ = *std::move(file);
  }
  struct stat status {};
  const bool touched = futimens(clock_file_.get(), nullptr) == 0;
  return touched && fstat(clock_file_.get(), &status) == 0 ? FileInfo::From(status).mtime : 0;
}

// Links are not followed: what one leads to is not ours to remove.
std::optional<FileInfo> EdgeFiles::RegularFile(std::string_view path) const {
  struct stat status {};
  if (fstatat(directory_.fd(), std::string(path).c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return FileInfo::From(status);
}

// Running the command again is not enough, since it may append to its output or trust one that
// looks new.
void EdgeFiles::RemoveAbandonedOutputs(EdgeId edge) {
  const auto since = abandoned_since_.find(edge);
  if (since == abandoned_since_.end() || since->second == 0 || KeepsPartialOutputs(edge)) return;
  for (const NodeId output : graph_.Outputs(edge)) {
    const std::optional<FileInfo> file = RegularFile(graph_.Path(output));
    if (file && file->mtime >= since->second) Remove(graph_.Path(output));
  }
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
  const auto remove_if_changed = [this](std::string_view path, std::optional<FileInfo> before) {
    const std::optional<FileInfo> now = RegularFile(path);
    if (now && now != before) Remove(path);
  };
  for (const auto& [path, before] : files.outputs) remove_if_changed(path, before);
  if (!files.depfile.empty()) remove_if_changed(files.depfile, files.depfile_before);
}

void EdgeFiles::CleanUp(const AttemptFiles& files) {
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
