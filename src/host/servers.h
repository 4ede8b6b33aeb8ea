// A job may be only the client of a server, as with sccache, whose compilers are no descendants of
// ours. While any job may be such a client, new compilers anywhere under our limit are looked at.
// One that works on the file that a client names is counted, paused and parked as that job's own.
#pragma once

#include <span>
#include <vector>

#include "platform/proc_fs.h"
#include "platform/process_trees.h"

namespace headroom {

class Servers {
 public:
  // As in JobProcesses::Look.
  void AdoptCompilers(ProcessTrees& trees, std::span<const TreeId> jobs,
                      std::span<const pid_t> peers, bool any_cgroup);

 private:
  std::vector<ProcFs::Sighting> NewCompilers(const ProcessTrees& trees);

  std::optional<ProcFs> proc_;  // From the first client on.
  std::optional<int64_t> last_pid_;
  std::vector<std::pair<pid_t, Seconds>> young_;  // Strangers, and when each was first seen.
};

}  // namespace headroom
