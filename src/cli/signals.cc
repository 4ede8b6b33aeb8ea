#include "cli/signals.h"

#include <atomic>

namespace headroom {
namespace {

// A signal handler has no other way to its state.
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<Builder*> signalled_builder;
std::atomic<bool> reader_is_gone;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

void CancelBuild(int signal) {
  if (signal == SIGPIPE) reader_is_gone = true;
  signalled_builder.load()->Cancel(signal == SIGPIPE ? SIGTERM : signal);
}

void SuspendBuild(int signal) {
  NoteJobControl(signal);
  signalled_builder.load()->Suspend();
}

}  // namespace

BuildSignals::BuildSignals(Builder& builder, bool suspends_jobs) {
  KeepChildStatuses();
  signalled_builder = &builder;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) handlers_.emplace_back(signal, CancelBuild);
  // Whoever ignores SIGPIPE wants the build to go on unheard, and its commands to inherit that.
  handlers_.emplace_back(SIGPIPE, CancelBuild, /*unless_ignored=*/true);
  if (!suspends_jobs) return;
  handlers_.emplace_back(SIGTSTP, SuspendBuild, /*unless_ignored=*/true);
  handlers_.emplace_back(SIGCONT, NoteJobControl, /*unless_ignored=*/true);
}

BuildSignals::~BuildSignals() {
  handlers_.clear();
  if (reader_is_gone) SignalSelf(SIGPIPE);
}

}  // namespace headroom
