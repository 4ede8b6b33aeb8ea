#pragma once

#include <sys/types.h>

#include <array>

#include "platform/fd.h"

namespace headroom {

// Has the kernel send a signal when this process dies, however it dies.
//
// It is a pipe that nobody uses. Closing one end of a pipe signals the owner of the other, and the
// kernel holds an owner by identity, so a recycled pid is never hit.
class LastSignal {
 public:
  explicit LastSignal(int signal);
  LastSignal(const LastSignal&) = delete;
  ~LastSignal() { AimAt(0); }

  void AimAt(pid_t target) const;  // A pid, or minus a group, as for kill(2).

 private:
  std::array<Fd, 2> ends_;
};

}  // namespace headroom
