#include "platform/poller.h"

#include <algorithm>
#include <cmath>

namespace headroom {

bool Poller::Wait(Seconds timeout) {
  const int milliseconds = static_cast<int>(std::ceil(std::max(timeout / 1ms, 0.0)));
  return ::poll(entries_.data(), entries_.size(), milliseconds) >= 0;
}

bool Poller::IsAnyReadyFrom(size_t position) const {
  for (; position < entries_.size(); ++position) {
    if (ready(position)) return true;
  }
  return false;
}

}  // namespace headroom
