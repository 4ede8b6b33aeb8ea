#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "engine/memory_events.h"

namespace headroom {

class Directory;
class Plan;
class Workspace;

// How an attempt to run an edge's command ended. All of its processes that could still write
// are gone.
struct Outcome {
  // The code of a command that SIGINT, SIGTERM or SIGHUP ended.
  static constexpr int kInterrupted = 130;

  EdgeId edge{};
  // The attempt does not count: undo what it wrote, and put the edge back in the plan.
  bool withdrawn = false;
  // It failed for good for lack of memory. Undo what it wrote, and report it as any failure.
  bool cut_short = false;
  int code = 0;  // As Ninja reports it: 128 + signal for a killed shell, 130 for an interrupt.
  std::string output;  // Empty for a console job.
  JobMemory memory;
};

// Runs the commands of one plan within the memory there is. The build loop keeps Ninja's own
// rules (-j, -k, -l, the jobserver); this adds the rules of memory. Not used for dry runs.
class Supervisor {
 public:
  // Fails on settings that do not fit the manifest, such as an unknown pool. `max_jobs` is
  // only for reports and planning: the caller enforces it.
  static Result<std::unique_ptr<Supervisor>> Create(const Workspace& workspace,
                                                    const Directory& directory, const Plan& plan,
                                                    const MemorySettings& settings, int max_jobs,
                                                    MemoryListener& listener);
  ~Supervisor();

  // The ready edge that should start next, or nothing if memory holds them all back. While memory
  // is plentiful it is the plan's first, which may be phony. Asking commits to nothing. Fails on
  // a bad `ninja_memory`. It can be nothing even with no job running, while another ninja
  // takes its turn: call Wait and ask again.
  Result<std::optional<EdgeId>> Choose();

  // Spawns the command. If the system is out of descriptors, processes or memory while other
  // jobs run, that is no error: Wait reports the edge as withdrawn, and Choose holds back.
  Result<> Start(EdgeId edge, const std::string& command, bool console);

  // Watches memory until an attempt ends. Returns nothing when one of the `wakers` descriptors
  // is readable, when a signal handler ran, when Choose may have a new answer, or after a second.
  std::optional<Outcome> Wait(std::span<const int> wakers);

  // Sends `signal` (unless zero) to every job but console ones, resumes paused jobs, waits for
  // all to end, and discards their output. Returns their edges, for cleaning up.
  std::vector<EdgeId> Abort(int signal);

  // Attempts started and not yet returned by Wait.
  int running() const;

  MemorySummary Summary() const;

 private:
  class State;
  explicit Supervisor(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace headroom
