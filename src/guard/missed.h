// Finds what the hook has missed: the processes below the command that take memory and that neither
// a shim nor another instance of us has in hand.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "governor/tuning.h"
#include "platform/proc_fs.h"

namespace headroom {

// One process. Its driver is small and only waits, so there is no need to find that.
struct MissedProcess {
  pid_t pid = 0;
  std::string name;
  bool is_compiler = false;  // By its own name, or its parent's.
};

// Tells whether another instance has this pid, or a job does.
using IsGoverned = std::function<bool(pid_t)>;

// One with children is never named: it may be the build tool, which must go on.
std::vector<MissedProcess> FindMissed(ProcFs& proc, pid_t command, const IsGoverned& is_governed,
                                      const Tuning& tuning);

// Whether a process has been started by a shim, or by one that `is_governed`.
bool IsInsideJob(ProcFs& proc, pid_t pid, pid_t command, const IsGoverned& is_governed);

}  // namespace headroom
