#pragma once

#include <array>
#include <csignal>

#include "engine/headroom.h"

namespace headroom {

// While it lives, the signals that would end this process cancel a build instead, so that its
// commands are ended and their partial outputs removed. There can be one at a time.
class SignalsCancel {
 public:
  explicit SignalsCancel(Builder& builder);
  // If the reader of our output went away, the process now dies of that, as it would have.
  ~SignalsCancel();
  SignalsCancel(const SignalsCancel&) = delete;
  SignalsCancel& operator=(const SignalsCancel&) = delete;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> previous_{};
};

}  // namespace headroom
