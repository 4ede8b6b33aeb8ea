#pragma once

#include "platform/stand_in.h"

namespace headroom {

// Runs a compiler that the hook has handed over, and ends as it does.
[[noreturn]] void RunShim(Program compiler);

// The same for a compiler that was put behind us by name, as with CC="headroom gcc". With no guard
// to ask, it is simply run.
[[noreturn]] void RunLauncher(const Program& compiler);

}  // namespace headroom
