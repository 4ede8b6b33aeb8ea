#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "platform/fd.h"
#include "platform/kernel_file.h"

namespace headroom {

// Of /proc/PID/stat.
struct ProcessStat {
  std::array<char, 16> name{};  // Of its program, cut short; it ends in a NUL.
  char state = '?';
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  bool forked = false;  // And has not called exec since.
  int threads = 0;
  int64_t faults = 0;      // Its own, minor and major.
  int64_t cpu_ticks = 0;   // With those of reaped children.
  int64_t user_ticks = 0;  // The part of them outside the kernel.
  int64_t start_ticks = 0;
  int64_t resident_pages = 0;

  // The first thread turns zombie while the others may run on.
  bool alive() const { return (state != 'Z' && state != 'X') || threads > 1; }
  bool stopped() const { return state == 'T' || state == 't'; }
};
std::optional<ProcessStat> ParseProcessStat(std::string_view text);
std::optional<ProcessStat> StatOf(pid_t pid);  // For one look, from any thread.

// What another process was asked to do. Either may be empty, if it is gone or not ours to see.
struct Errand {
  std::vector<std::string> arguments;  // From the zeroth.
  std::string folder;
};
Errand ErrandOf(pid_t pid);
// In the middle of exec a process has its new name and no arguments. This waits a little for them.
Errand ErrandOnceStarted(pid_t pid);
std::string PipeOf(pid_t pid, int descriptor);  // A name for it; empty unless it is a pipe.
bool SharesOurCgroups(pid_t pid);

// Of /proc/PID/statm.
struct ResidentPages {
  int64_t anonymous = 0;
  int64_t mapped = 0;  // From files or shared memory.
};
std::optional<ResidentPages> ParseResidentPages(std::string_view statm);

// The private memory of this process, and of its ancestors within its session.
Bytes HeldByUsAndCallers();

// Looks at processes through /proc. Its lists are reused, so it stops allocating once they have
// grown; each is valid until the next call of the function that returned it.
class ProcFs {
 public:
  struct Sighting {
    pid_t pid;
    ProcessStat stat;
  };
  struct ThreadStates {
    int runnable = 0;
    int in_io = 0;
  };

  explicit ProcFs(const std::string& root);

  bool available() const { return directory_.valid(); }
  bool lists_children() const { return lists_children_; }  // It takes CONFIG_PROC_CHILDREN.

  // Whether errno blames us for the last failure, so that the process may well be there.
  static bool OutOfResources();

  // An open file stays bound to its process, whoever gets the pid next.
  KernelFile Open(pid_t pid, const char* name) const;
  KernelFile OpenOfThread(pid_t pid, pid_t thread, const char* name) const;
  std::optional<ProcessStat> ReadStat(const KernelFile& stat);
  std::optional<ResidentPages> ReadPages(const KernelFile& statm);
  ThreadStates ReadThreadStates(pid_t pid, const ProcessStat& stat);

  // Of every thread: nvcc starts its compilers from workers. `kept` is the first thread's file, if
  // the caller has it open.
  std::span<const pid_t> Children(pid_t pid, const ProcessStat& stat, const KernelFile& kept);

  // The processes on the machine that the previous call did not see.
  std::span<const Sighting> Newcomers();

  // Does nothing if `pid` no longer names the process that started at `start_ticks`.
  void Signal(pid_t pid, int64_t start_ticks, int signal);

 private:
  struct Entry {
    pid_t pid;
    uint64_t inode;  // A process that reuses a pid gets another.
    auto operator<=>(const Entry&) const = default;
  };

  void List(const char* path, std::vector<Entry>& entries);
  std::span<const Entry> Threads(pid_t pid, const ProcessStat& stat);

  Fd directory_;
  bool lists_children_ = false;
  std::vector<Entry> seen_, listed_, threads_;
  std::vector<pid_t> children_;
  std::vector<Sighting> newcomers_;
  alignas(uint64_t) std::array<char, 16384> buffer_{};
};

}  // namespace headroom
