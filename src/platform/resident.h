#pragma once

namespace headroom {

// Pins the calling thread's stack and the code and static data of this program and its libraries,
// as far as RLIMIT_MEMLOCK allows. Otherwise the kernel evicts the
// watcher along with everything else, just when it has to act. Mapped logs stay evictable.
void LockWatcherInMemory();

}  // namespace headroom
