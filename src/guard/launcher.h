#pragma once

#include "platform/stand_in.h"

namespace headroom {

// Runs a compiler that was put behind us by name, as with CC="headroom gcc", and ends as it does.
[[noreturn]] void RunLauncher(const Program& compiler);

}  // namespace headroom
