// One process that is looked at again and again, as cheaply as /proc allows.
#pragma once

#include "base/duration.h"
#include "platform/proc_fs.h"

namespace headroom {

class WatchedProcess {
 public:
  // With `keeps_files` it holds three descriptors, and each look is then several times cheaper.
  WatchedProcess(ProcFs& proc, pid_t pid, const ProcessStat& stat, bool keeps_files);

  pid_t pid() const { return pid_; }
  bool keeps_files() const { return stat_file_.exists(); }
  const ProcessStat& stat() const { return stat_; }  // As of the last Restat, like the next two.
  const ResidentPages& pages() const { return pages_; }
  const ProcFs::ThreadStates& threads() const { return threads_; }

  bool Restat();  // False if it is gone.
  void ReadPages();
  void ReadThreads(Seconds now);
  std::span<const pid_t> Children() { return proc_.Children(pid_, stat_, children_file_); }
  void Signal(int signal);

 private:
  ProcFs& proc_;
  pid_t pid_;
  ProcessStat stat_;
  KernelFile stat_file_, statm_file_, children_file_;
  ResidentPages pages_;
  bool pages_are_stale_ = true;
  ProcFs::ThreadStates threads_{.runnable = 1};
  Seconds threads_read_at_{};
  int64_t effort_then_ = -1;
};

}  // namespace headroom
