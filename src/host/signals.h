// Between signals and the governor's own words for them.
#pragma once

#include "governor/machine.h"

namespace headroom {

// Of a command that exited with `code`, or else was ended by `signal`.
Exit ExitOf(int code, int signal);

// For an action that is one. `passed_on` is the signal that the client was told to stop with.
int SignalOf(Action action, int passed_on);

}  // namespace headroom
