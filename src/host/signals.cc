#include "host/signals.h"

#include <csignal>

namespace headroom {

Exit ExitOf(int code, int signal) {
  constexpr int kShellsOffset = 128;  // A shell adds this to the signal that ended its child.
  Exit exit{.code = signal != 0 ? kShellsOffset + signal : code, .is_direct = signal != 0};
  const int told = exit.code - kShellsOffset;
  exit.cause = told == SIGKILL                    ? Exit::Cause::kKilled
               : told == SIGTERM                  ? Exit::Cause::kTerminated
               : told == SIGINT || told == SIGHUP ? Exit::Cause::kInterrupted
               : told == SIGSEGV                  ? Exit::Cause::kCrashed
               : told == SIGBUS                   ? Exit::Cause::kBusError
                                                  : Exit::Cause::kOwn;
  return exit;
}

int SignalOf(Action action, int passed_on) {
  switch (action) {
    case Action::kSuspend:
      return SIGSTOP;
    case Action::kContinue:
      return SIGCONT;
    case Action::kInterrupt:
      return SIGINT;
    case Action::kTerminate:
      return SIGTERM;
    case Action::kKill:
      return SIGKILL;
    default:
      return passed_on;
  }
}

}  // namespace headroom
