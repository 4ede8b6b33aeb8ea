#include "platform/signals.h"

namespace headroom {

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

}  // namespace headroom
