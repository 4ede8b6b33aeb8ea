#pragma once

#include <atomic>

#include "platform/signals.h"
#include "platform/waker.h"

namespace headroom {

// How a signal handler, or a SIGTSTP that is kept pending, asks for the jobs and this process to
// be stopped, as by Ctrl-Z.
class Suspension {
 public:
  void Request() noexcept {
    requested_ = true;
    waker_.Wake();
  }
  bool Take() {
    waker_.Reset();  // Whether asked or not, or a wake that came late would stay for good.
    return requested_.exchange(false) || KeptStop::IsPending();
  }
  int fd() const { return waker_.fd(); }

 private:
  std::atomic<bool> requested_ = false;
  Waker waker_;
};

}  // namespace headroom
