// Collects child processes, in a program where other threads may be tracing them. The kernel shows
// a tracee's stops and its end to every thread of its parent, and only once, so all waiting goes
// through here.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <optional>

#include "platform/fd.h"

namespace headroom {

struct ChildEnd {
  pid_t pid = 0;
  int status = 0;  // As wait4 gives it.
  rusage usage{};
};

// Nothing while the child runs. If it is no child of ours, the status is that of a failure.
std::optional<ChildEnd> CollectChild(pid_t pid, bool wait);
// Any child of this thread that has ended.
std::optional<ChildEnd> CollectAnyChild();
// A descriptor that is readable once any process has ended. Invalid before Linux 5.3.
Fd EndOfProcess(pid_t pid);
// For a tracer, whose tracee has ended. If that is our own child, its end is kept for the above.
void CollectTracee(pid_t thread);

}  // namespace headroom
