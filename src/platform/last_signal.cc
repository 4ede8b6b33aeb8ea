#include "platform/last_signal.h"

#include <fcntl.h>

namespace headroom {

LastSignal::LastSignal(int signal) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
  ends_ = {Fd(ends[0]), Fd(ends[1])};
  for (const Fd& end : ends_) {  // Either may be the first to close.
    ::fcntl(end.get(), F_SETSIG, signal);
    ::fcntl(end.get(), F_SETFL, O_ASYNC);
  }
}

void LastSignal::AimAt(pid_t target) const {
  for (const Fd& end : ends_) ::fcntl(end.get(), F_SETOWN, target);
}

}  // namespace headroom
