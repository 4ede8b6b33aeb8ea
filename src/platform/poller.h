#pragma once

#include <poll.h>

#include <vector>

#include "base/duration.h"

namespace headroom {

// Waits for any of some descriptors to become readable.
class Poller {
 public:
  void Clear() { entries_.clear(); }
  // A negative descriptor takes a position and is never ready.
  void Add(int fd) { entries_.push_back({.fd = fd, .events = POLLIN}); }

  // False if a signal handler cut the wait short.
  bool Wait(Seconds timeout);

  bool ready(size_t position) const { return entries_[position].revents != 0; }
  bool IsAnyReadyFrom(size_t position) const;

 private:
  std::vector<pollfd> entries_;
};

}  // namespace headroom
