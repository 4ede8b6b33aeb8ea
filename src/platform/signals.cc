#include "platform/signals.h"

#include <sys/signalfd.h>

#include <atomic>

namespace headroom {
namespace {

// NOLINTNEXTLINE(*-non-const-global-variables): what a signal does is the whole process's state.
std::atomic<int> kept_stop_fd = -1;

}  // namespace

SignalHandler::SignalHandler(int signal, void (*handler)(int), bool unless_ignored)
    : signal_(signal) {
  ::sigaction(signal, nullptr, &previous_);
  if (unless_ignored && previous_.sa_handler == SIG_IGN) return;
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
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

KeptStop::KeptStop() {
  struct sigaction action {};
  sigset_t mask;
  ::sigaction(SIGTSTP, nullptr, &action);
  ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  if (action.sa_handler != SIG_DFL || ::sigismember(&mask, SIGTSTP) == 1) return;
  const sigset_t stop = OnlyStop();
  fd_ = Fd(::signalfd(-1, &stop, SFD_CLOEXEC | SFD_NONBLOCK));
  if (fd_.get() < 0) return;
  ::pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  kept_stop_fd = fd_.get();
}

KeptStop::~KeptStop() {
  if (fd_.get() < 0) return;
  kept_stop_fd = -1;
  const sigset_t stop = OnlyStop();
  ::pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
}

int KeptStop::fd() { return kept_stop_fd; }

bool KeptStop::IsPending() {
  sigset_t pending;
  return fd() >= 0 && ::sigpending(&pending) == 0 && ::sigismember(&pending, SIGTSTP) == 1;
}

void SuspendSelf() {
  const sigset_t stop = OnlyStop();
  sigset_t mask;
  struct sigaction plain {};
  struct sigaction handler {};
  plain.sa_handler = SIG_DFL;
  ::sigaction(SIGTSTP, &plain, &handler);
  if (KeptStop::fd() < 0) ::raise(SIGTSTP);
  ::pthread_sigmask(SIG_UNBLOCK, &stop, &mask);
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  ::sigaction(SIGTSTP, &handler, nullptr);
}

}  // namespace headroom
