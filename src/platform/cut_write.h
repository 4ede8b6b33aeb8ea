// Stopping a process cuts short a write that was waiting for room in a pipe. POSIX allows that, but
// not every program expects it: Python with PYTHONUNBUFFERED silently drops the rest. So a thread
// that we have stopped there is made to write the rest, and is then told the sum.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <list>
#include <optional>
#include <span>

#include "platform/registers.h"
#include "platform/thread.h"

namespace headroom {

// Both calls are for the thread's tracer, while the thread is in a ptrace stop.
class CutWrite {
 public:
  // If it has just returned from such a write, sets it to write the rest when it goes on.
  static std::optional<CutWrite> Renew(pid_t thread);
  // Has it return from the first write. `result` is that of the second, if that was made.
  void Conclude(pid_t thread, int64_t result) const;

 private:
  explicit CutWrite(const Registers& before) : before_(before) {}

  Registers before_;
};

// Whether it has a handler for that signal, which would have cut its write short without us.
bool Catches(pid_t thread, int signal);

// Sees to the cut writes of processes that nobody traces, each in a thread of its own.
class WriteMender {
 public:
  ~WriteMender();  // Kills a process whose write is still under way.

  // Call it before continuing processes that have been sent SIGSTOP.
  void Prepare(std::span<const pid_t> processes);

 private:
  struct Task {
    pid_t thread = 0;
    std::atomic<bool> is_ready = false;
    std::atomic<bool> is_over = false;
    Thread tracer;
  };
  static void Mend(Task& task);

  std::list<Task> tasks_;
};

}  // namespace headroom
