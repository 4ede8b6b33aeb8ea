#pragma once

#include <csignal>

#include "platform/fd.h"

namespace headroom {

// Replaces what a signal does to this process, for as long as it lives. Calls that the signal
// interrupts are restarted.
class SignalHandler {
 public:
  // With `unless_ignored`, a signal that our parent left ignored stays so.
  SignalHandler(int signal, void (*handler)(int), bool unless_ignored = false);
  ~SignalHandler();
  SignalHandler(const SignalHandler&) = delete;
  SignalHandler& operator=(const SignalHandler&) = delete;

 private:
  int signal_;
  struct sigaction previous_ {};
};

// If SIGCHLD is ignored, as some parents leave it, the kernel discards our commands' statuses.
void KeepChildStatuses();

void SignalSelf(int signal);

sigset_t OnlyStop();  // The set that holds just SIGTSTP.

// While it lives, SIGTSTP stays pending until SuspendSelf lets it in. A SIGCONT that comes first
// then cancels it, as it would have ended the stop; a handler could miss that one. There can be one
// at a time. It does nothing if the signal is ignored, handled or blocked.
class KeptStop {
 public:
  KeptStop();
  ~KeptStop();
  KeptStop(const KeptStop&) = delete;
  KeptStop& operator=(const KeptStop&) = delete;

  static int fd();  // Readable while it is pending. Negative if none is kept.
  static bool IsPending();

 private:
  Fd fd_;
};

// Stops this whole process as an unhandled SIGTSTP would, from any thread. Returns after SIGCONT,
// or at once in an orphaned group.
void SuspendSelf();

}  // namespace headroom
