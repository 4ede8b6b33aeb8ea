#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>

#include "platform/fd.h"

namespace headroom {

// A request to stop, which a signal handler or another thread can make and a poll can wait for.
class Cancellation {
 public:
  void Request(int signal) noexcept {
    const int interrupted_errno = errno;
    signal_ = signal;
    eventfd_write(waker_.get(), 1);
    errno = interrupted_errno;
  }

  bool requested() const { return signal_ != kNotRequested; }
  int signal() const { return signal_; }  // To pass on to running commands.
  int fd() const { return waker_.get(); }

 private:
  static constexpr int kNotRequested = -1;
  static_assert(std::atomic<int>::is_always_lock_free);

  std::atomic<int> signal_ = kNotRequested;
  Fd waker_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace headroom
