#pragma once

#include <csignal>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ninja/build/child.h"
#include "ninja/build/memory_guard.h"
#include "ninja/build/outcome.h"
#include "platform/poller.h"

namespace headroom {

// Runs the commands of one plan and waits for them. The build loop keeps Ninja's own rules (-j, -k,
// -l, the jobserver); the guard adds the rules of memory. Not used for dry runs.
class Supervisor {
 public:
  // `guard` is null when memory is not watched.
  Supervisor(const Directory& directory, const Plan& plan, std::unique_ptr<MemoryGuard> guard)
      : directory_(directory), plan_(plan), guard_(std::move(guard)) {}
  ~Supervisor() { Abort(SIGKILL); }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // As MemoryGuard::Choose. Without a guard it is the plan's first ready edge.
  Result<std::optional<EdgeId>> Choose();

  // Spawns the command. If the system is out of descriptors, processes or memory while other
  // jobs run, that is no error: Wait reports the edge as withdrawn, and Choose holds back.
  Result<> Start(EdgeId edge, const std::string& command, bool console);

  // Watches memory until an attempt ends. Returns nothing when one of the `wakers` descriptors
  // is readable, when a signal handler ran, when Choose may have a new answer, or after a second.
  std::optional<Outcome> Wait(std::span<const int> wakers);

  // Sends `signal` (unless zero) to every job but console ones, resumes paused jobs, waits for
  // all to end, and discards their output.
  void Abort(int signal);

  MemorySummary Summary() const { return guard_ ? guard_->Summary() : MemorySummary(); }

 private:
  struct Slot {
    std::unique_ptr<Child> child;
    Outcome outcome;
  };

  bool Poll(std::span<const int> wakers, Seconds deadline);
  bool IsOver(Slot& slot);
  void Retire(Slot& slot);

  const Directory& directory_;
  const Plan& plan_;
  std::unique_ptr<MemoryGuard> guard_;
  std::vector<Slot> slots_;
  std::deque<Outcome> outcomes_;
  Poller poller_;
  std::optional<std::vector<int>> handled_signals_;  // As of the first command.
  const std::shared_ptr<Guardian> guardian_ = Guardian::Share();
  bool asked_ = false;                               // Choose was called since the last Wait.
  bool exhausted_ = false;  // The system will start no more until a job ends.
};

}  // namespace headroom
