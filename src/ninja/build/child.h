#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/ids.h"
#include "platform/process.h"
#include "platform/process_trees.h"

namespace headroom {

// The processes of one attempt to run an edge's command, and what they print.
class Child {
 public:
  // `meter` is null when memory is not watched.
  Child(EdgeId edge, std::string command, ProcessTrees* meter)
      : edge_(edge), command_(std::move(command)), meter_(meter) {}
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Returns zero, or the errno that prevented it.
  int Spawn(const SpawnOptions& options);

  EdgeId edge() const { return edge_; }
  const std::string& command() const { return command_; }
  TreeId tree() const { return tree_.value_or(TreeId{}); }
  time_t spawned_at() const { return spawned_at_; }
  int event_fd() const { return process_.event_fd(); }

  void ReadOutput();
  std::string TakeOutput();
  // How the command ended, once it has.
  std::optional<ExitStatus> TryReap() { return process_.TryReap(); }
  void Reap() { process_.Reap(); }

  // Reaches every descendant, even outside the group. Console jobs share our group, and get none.
  void Signal(int signal);

  // Asks all of its processes to end. Those that have not by `deadline` are killed.
  void End(Seconds deadline);
  bool ending() const { return deadline_.has_value(); }
  // Whether End has left none alive, so that nothing can still write to the outputs.
  bool IsGone(Seconds now, bool hurry);
  std::span<const pid_t> pids_when_ended() const { return pids_when_ended_; }

 private:
  EdgeId edge_;
  std::string command_;
  ProcessTrees* meter_;
  Process process_;
  bool console_ = false;
  std::optional<TreeId> tree_;
  time_t spawned_at_ = 0;

  std::string output_;
  uint64_t omitted_bytes_ = 0;

  std::optional<Seconds> deadline_;
  std::vector<pid_t> pids_when_ended_;
};

}  // namespace headroom
