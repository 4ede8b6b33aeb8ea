#pragma once

#include <csignal>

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

// Stops this whole process as an unhandled SIGTSTP would, from any thread. Returns after SIGCONT,
// or at once in an orphaned group, or if SIGCONT has already followed the SIGTSTP.
void SuspendSelf();
// A program that handles SIGTSTP calls this from that handler, and has it handle SIGCONT.
void NoteJobControl(int signal);

}  // namespace headroom
