#pragma once

#include <list>
#include <optional>

#include "engine/headroom.h"
#include "platform/signals.h"

namespace headroom {

// While it lives, the signals that would end this process cancel a build instead, so that its
// commands are ended and their partial outputs removed. There can be one at a time.
class BuildSignals {
 public:
  // With `suspends_jobs`, Ctrl-Z stops the commands too, since nothing would watch them meanwhile.
  BuildSignals(Builder& builder, bool suspends_jobs);
  // If the reader of our output went away, the process now dies of that, as it would have.
  ~BuildSignals();
  BuildSignals(const BuildSignals&) = delete;
  BuildSignals& operator=(const BuildSignals&) = delete;

 private:
  std::list<SignalHandler> handlers_;
  std::optional<KeptStop> stop_;
};

}  // namespace headroom
