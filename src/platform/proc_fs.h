#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/fd.h"
#include "platform/kernel_file.h"
#include "platform/kernel_files.h"

namespace headroom {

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
