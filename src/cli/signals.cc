#include "cli/signals.h"

#include <atomic>

namespace headroom {
namespace {

// A signal handler has no other way to its state.
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<Builder*> builder_to_cancel;
std::atomic<bool> reader_is_gone;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

void CancelBuild(int signal) {
  if (signal == SIGPIPE) reader_is_gone = true;
  builder_to_cancel.load()->Cancel(signal == SIGPIPE ? SIGTERM : signal);
}

}  // namespace

SignalsCancel::SignalsCancel(Builder& builder) {
  // Were it ignored, as some parents leave it, the kernel would discard our commands' statuses.
  signal(SIGCHLD, SIG_DFL);
  builder_to_cancel = &builder;
  struct sigaction action {};
  action.sa_handler = CancelBuild;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], &action, &previous_[i]);
    // Whoever ignores SIGPIPE wants the build to go on unheard, and its commands to inherit that.
    if (kSignals[i] == SIGPIPE && previous_[i].sa_handler == SIG_IGN) {
      sigaction(SIGPIPE, &previous_[i], nullptr);
    }
  }
}

SignalsCancel::~SignalsCancel() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
  if (reader_is_gone) raise(SIGPIPE);
}

}  // namespace headroom
