#include "platform/poller.h"

#include <algorithm>
#include <cmath>

namespace headroom {

bool Poller::Wait(Seconds timeout) {
  const auto microseconds = static_cast<int64_t>(std::ceil(std::max(timeout / 1us, 0.0)));
  const timespec time{microseconds / 1'000'000, microseconds % 1'000'000 * 1000};
  return ::ppoll(entries_.data(), entries_.size(), &time, nullptr) >= 0;
}

bool Poller::IsAnyReadyFrom(size_t position) const {
  for (; position < entries_.size(); ++position) {
    if (ready(position)) return true;
  }
  return false;
}

}  // namespace headroom
