#include "platform/signals.h"

#include <atomic>

namespace headroom {
namespace {

// NOLINTNEXTLINE(*-non-const-global-variables): a signal handler has no other way to its state.
std::atomic<bool> has_been_continued;

}  // namespace

SignalHandler::SignalHandler(int signal, void (*handler)(int), bool unless_ignored)
    : signal_(signal) {
  ::sigaction(signal, nullptr, &previous_);
  if (unless_ignored && previous_.sa_handler == SIG_IGN) return;
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaddset(&action.sa_mask, SIGCONT);  // So that it is noted after the SIGTSTP that it follows.
  ::sigaction(signal, &action, nullptr);
}

SignalHandler::~SignalHandler() { ::sigaction(signal_, &previous_, nullptr); }

void KeepChildStatuses() { ::signal(SIGCHLD, SIG_DFL); }

void SignalSelf(int signal) { ::raise(signal); }

sigset_t OnlyStop() {
  sigset_t stop;
  ::sigemptyset(&stop);
  ::sigaddset(&stop, SIGTSTP);
  return stop;
}

void SuspendSelf() {
  const sigset_t stop = OnlyStop();
  sigset_t mask;
  sigset_t pending;
  ::sigpending(&pending);
  if (::sigismember(&pending, SIGCONT) == 1 || has_been_continued) return;
  struct sigaction plain {};
  struct sigaction handler {};
  plain.sa_handler = SIG_DFL;
  ::sigaction(SIGTSTP, &plain, &handler);
  ::raise(SIGTSTP);  // Before unblocking, so that it is one stop with any that is pending.
  // A SIGCONT from now on cancels it, but one whose handler was only just running would not.
  const timespec at_once{};
  if (has_been_continued) ::sigtimedwait(&stop, nullptr, &at_once);
  ::pthread_sigmask(SIG_UNBLOCK, &stop, &mask);
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  ::sigaction(SIGTSTP, &handler, nullptr);
}

void NoteJobControl(int signal) { has_been_continued = signal == SIGCONT; }

}  // namespace headroom
