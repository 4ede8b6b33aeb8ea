#pragma once

#include "base/bytes.h"

namespace headroom {

// Pins the calling thread's stack and the code and static data of this program and its libraries,
// as far as RLIMIT_MEMLOCK allows, and returns how much that was. Otherwise the kernel evicts the
// watcher along with everything else, just when it has to act. Mapped logs stay evictable.
Bytes LockWatcherInMemory();

}  // namespace headroom
