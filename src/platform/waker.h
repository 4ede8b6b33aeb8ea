#pragma once

#include "platform/fd.h"

namespace headroom {

// Lets one thread, or a signal handler, end another's wait in a Poller.
class Waker {
 public:
  Waker();

  void Wake() const noexcept;  // Safe in a signal handler.
  void Reset() const;          // Until then the descriptor stays readable.
  int fd() const { return event_.get(); }

 private:
  Fd event_;
};

}  // namespace headroom
