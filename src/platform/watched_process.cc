#include "platform/watched_process.h"

#include <cerrno>
#include <csignal>

namespace headroom {
namespace {

constexpr Seconds kThreadStatesLast = 50ms;

}  // namespace

WatchedProcess::WatchedProcess(ProcFs& proc, pid_t pid, const ProcessStat& stat, bool keeps_files)
    : proc_(proc), pid_(pid), stat_(stat) {
  if (keeps_files) stat_file_ = proc.Open(pid, "stat");
  if (!stat_file_.exists()) return;
  statm_file_ = proc.Open(pid, "statm");
  if (proc.lists_children()) children_file_ = proc.OpenOfThread(pid, pid, "children");
}

bool WatchedProcess::Restat() {
  errno = 0;
  const std::optional<ProcessStat> stat =
      keeps_files() ? proc_.ReadStat(stat_file_) : proc_.ReadStat(proc_.Open(pid_, "stat"));
  if (!stat) return ProcFs::OutOfResources();
  if (stat->start_ticks != stat_.start_ticks) return false;
  pages_are_stale_ |= stat->faults != stat_.faults || stat->resident_pages != stat_.resident_pages;
  stat_ = *stat;
  return true;
}

void WatchedProcess::ReadPages() {
  if (!pages_are_stale_) return;
  const std::optional<ResidentPages> pages = statm_file_.exists()
                                                 ? proc_.ReadPages(statm_file_)
                                                 : proc_.ReadPages(proc_.Open(pid_, "statm"));
  pages_ = pages.value_or(pages_);
  pages_are_stale_ = !pages;
}

// Each thread has a file to be read, and a JVM has dozens.
void WatchedProcess::ReadThreads(Seconds now) {
  const int64_t effort = stat_.cpu_ticks + stat_.faults;
  const bool sleeps_on = effort == effort_then_ && threads_.runnable + threads_.in_io == 0;
  if (stat_.threads > 1 && (sleeps_on || now - threads_read_at_ < kThreadStatesLast)) return;
  threads_ = proc_.ReadThreadStates(pid_, stat_);
  threads_read_at_ = now;
  effort_then_ = effort;
}

void WatchedProcess::Signal(int signal) {
  proc_.Signal(pid_, stat_.start_ticks, signal);
  if (signal == SIGCONT && stat_.state == 'T') stat_.state = 'R';
}

}  // namespace headroom
