#pragma once

#include <atomic>

#include "platform/waker.h"

namespace headroom {

// A request to stop, which a signal handler or another thread can make and a poll can wait for.
class Cancellation {
 public:
  void Request(int signal) noexcept {
    signal_ = signal;
    waker_.Wake();
  }

  bool requested() const { return signal_ != kNotRequested; }
  int signal() const { return signal_; }  // To pass on to running commands.
  int fd() const { return waker_.fd(); }

 private:
  static constexpr int kNotRequested = -1;
  static_assert(std::atomic<int>::is_always_lock_free);

  std::atomic<int> signal_ = kNotRequested;
  Waker waker_;
};

}  // namespace headroom
