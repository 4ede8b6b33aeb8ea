#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "platform/fd.h"
#include "platform/orphan_killer.h"
#include "platform/output_buffer.h"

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
  // The resident peak of the largest single process that was waited for. For a job smaller than
  // this process it is an estimate, from the job's page faults.
  Bytes largest_process;
};

// A command that runs under /bin/sh. Until it is released, it dies with this process.
class Process {
 public:
  // Returns zero, or the errno that prevented it.
  int Spawn(const std::string& command, const SpawnOptions& options);

  pid_t pid() const { return pid_; }

  // What to poll for progress, or -1 if there is nothing and the caller must look again soon.
  int event_fd() const { return output_.valid() ? output_.get() : exit_event_.get(); }

  // Appends what has been printed. Call it when event_fd() is ready.
  void ReadOutput(std::string& text);
  void ReadOutput(OutputBuffer& buffer);
  // Stops waiting for those who hold the pipe.
  void CloseOutput() { output_ = Fd(); }

  // As in Ninja, a command has ended when its output is closed and its shell has exited.
  std::optional<ExitStatus> TryReap();
  ExitStatus Reap();

  // Lets what remains of the group outlive us, as a server that a command started should.
  void Release() { doom_ = {}; }

 private:
  std::string_view ReadSome(std::span<char> buffer);
  std::optional<ExitStatus> Collect(bool wait);

  pid_t pid_ = 0;
  Fd output_;
  Fd exit_event_;
  OrphanKiller::Entry doom_;
  std::optional<ExitStatus> status_;
};

// Whether our group is in the foreground of a controlling terminal.
bool IsTerminalsForeground();

// The most processes and threads there may be, by `ulimit -u` or the pids.max of our cgroups.
std::optional<int64_t> ProcessLimit();

// A limit at which allocations fail, however much memory is free.
struct AllocationLimit {
  Bytes size;
  std::string source;   // "ulimit -v", "ulimit -d" or "vm.overcommit_memory=2".
  bool shared = false;  // By all processes together, rather than for each.
};
std::optional<AllocationLimit> FindAllocationLimit();  // The least of them.

// Makes this process the kernel's first choice when memory runs out. Safe after vfork.
void VolunteerToDie();

}  // namespace headroom
