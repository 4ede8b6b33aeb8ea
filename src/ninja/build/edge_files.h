#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/headroom.h"
#include "ninja/plan/plan.h"
#include "ninja/store/journal.h"
#include "ninja/store/workspace.h"

namespace headroom {

// What is known of an edge's files during one attempt to run its command.
struct AttemptFiles {
  struct File {
    std::string_view path;
    std::optional<FileInfo> before;  // Of the name itself, if it is a link.
  };

  EdgeId edge{};
  Timestamp start = 0;  // By the file system's clock; zero if that could not be read.
  std::vector<File> outputs;
  std::string depfile;
  std::optional<FileInfo> depfile_before;
  std::string rspfile;
  std::vector<NodeId> discovered;  // The inputs that `deps` reported.
};

// Everything that happens on disk around a command: before it starts, and after each of the ways
// in which it can end. Problems that do not stop the build go to the listener.
class EdgeFiles {
 public:
  // Marks in `plan`, which must not have been scanned yet, the edges that earlier runs abandoned.
  EdgeFiles(Workspace& workspace, Plan& plan, const BuildOptions& options, BuildListener& listener);
  ~EdgeFiles() { Close(); }
  EdgeFiles(const EdgeFiles&) = delete;
  EdgeFiles& operator=(const EdgeFiles&) = delete;

  // Makes the directories and the rspfile, and notes the attempt in the journal.
  Result<AttemptFiles> Prepare(EdgeId edge);

  // Reads what a finished command says it used, out of `output` or its depfile. Unless the error
  // is fatal, it is the edge that fails.
  Result<> CollectDeps(AttemptFiles& files, std::string& output);

  // The command succeeded: does restat, finishes the edge in the plan and writes the logs.
  Result<PlanChange> Commit(const AttemptFiles& files, EdgeRun run);
  // The command failed with `code`. Its files stay.
  void Leave(const AttemptFiles& files, int code);
  // The attempt does not count: removes the files and links that it made or changed, and the
  // folders that it made.
  void Undo(const AttemptFiles& files);
  // The build was cut off: removes the same, and whatever else Ninja would.
  void CleanUp(const AttemptFiles& files);

  // Removes the files that serve only while commands run.
  void Close();

 private:
  Result<Timestamp> ReadFileSystemClock();
  Result<Timestamp> ReadStartTime(const AttemptFiles& files);
  EdgeId ProducerOf(std::string_view path) const;
  bool KeepsPartialOutputs(EdgeId edge) const;
  bool IsBornSince(std::string_view path, Timestamp start) const;
  bool IsSharedFolder(std::string_view folder, EdgeId owner) const;
  void RemoveFolder(std::string_view folder, EdgeId owner, Timestamp start);
  void RemoveAbandonedOutputs(EdgeId edge);
  Result<> CollectDepfile(AttemptFiles& files);
  Result<std::vector<NodeId>> Restat(const AttemptFiles& files, Timestamp& recorded) const;
  Result<PlanChange> FinishAndLog(const AttemptFiles& files, EdgeRun run);
  bool Remove(std::string_view path);

  Workspace& workspace_;
  const Directory& directory_;
  Graph& graph_;
  Plan& plan_;
  const BuildOptions& options_;
  BuildListener& listener_;
  Journal journal_;
  std::unordered_map<EdgeId, Timestamp> abandoned_since_;
  std::vector<bool> started_;  // By edge index; empty until one has.
  bool journal_has_failed_ = false;
  Fd clock_file_;
};

}  // namespace headroom
