#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "platform/fd.h"

namespace headroom {

// The signals that have a handler. Finding them for each command would slow a trivial one by 4%.
std::vector<int> HandledSignals();

struct SpawnOptions {
  int directory = -1;                  // Open; the command runs in it.
  bool console = false;                // Share our terminal and process group.
  std::vector<std::string> variables;  // "NAME=value" to set for this command alone.
  bool first_to_die = false;           // Ask the kernel to kill it, not us, when memory runs out.
  int cgroup_procs = -1;               // An open cgroup.procs to join.
  std::span<const int> handled_signals;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  // If not zero, what killed it.
  // The resident peak of the largest single process that was waited for. Exec carries the
  // spawner's own peak over, so this is never less than ours was.
  Bytes largest_process;
};

// Has the kernel kill a job when this process dies, however it dies. No job is then left
// stopped for good, or writing an output that the next build is making again.
//
// It is a pipe that nobody uses. Closing one end of a pipe signals the owner of the other, and the
// kernel holds an owner by identity, so a recycled pid is never hit.
class Lifeline {
 public:
  // Does nothing when descriptors are scarce.
  void Open();
  // `target` is a pid, or minus a group, as for kill(2). Safe between vfork and exec.
  void Tie(pid_t target) const;
  void Untie();

 private:
  Fd read_end_;
  Fd write_end_;
};

// A command that runs under /bin/sh.
class Process {
 public:
  // Returns zero, or the errno that prevented it.
  int Spawn(const std::string& command, const SpawnOptions& options);

  pid_t pid() const { return pid_; }

  // What to poll for progress, or -1 if there is nothing and the caller must look again soon.
  int event_fd() const { return output_.valid() ? output_.get() : exit_event_.get(); }

  // Appends what has been printed. Call it when event_fd() is ready.
  void ReadOutput(std::string& text);
  // Stops waiting for those who hold the pipe.
  void CloseOutput() { output_ = Fd(); }

  // As in Ninja, a command has ended when its output is closed and its shell has exited.
  std::optional<ExitStatus> TryReap();
  ExitStatus Reap();

  // Lets what remains of the group outlive us, as a server that a command started should.
  void Release() { lifeline_.Untie(); }

 private:
  std::optional<ExitStatus> Wait(int flags);

  pid_t pid_ = 0;
  Fd output_;
  Fd exit_event_;
  Lifeline lifeline_;
  std::optional<ExitStatus> status_;
};

// The resident peak of this process.
Bytes OwnPeakSize();

}  // namespace headroom
