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

}  // namespace

BuildSignals::BuildSignals(Builder& builder, bool suspends_jobs) {
  KeepChildStatuses();
  signalled_builder = &builder;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) handlers_.emplace_back(signal, CancelBuild);
  // Whoever ignores SIGPIPE wants the build to go on unheard, and its commands to inherit that.
  handlers_.emplace_back(SIGPIPE, CancelBuild, /*unless_ignored=*/true);
  if (suspends_jobs) stop_.emplace();
}

BuildSignals::~BuildSignals() {
  handlers_.clear();
  if (reader_is_gone) SignalSelf(SIGPIPE);
}

}  // namespace headroom
