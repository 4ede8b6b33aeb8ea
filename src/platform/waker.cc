#include "platform/waker.h"

#include <sys/eventfd.h>

#include <cerrno>

namespace headroom {

Waker::Waker() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Waker::Wake() const noexcept {
  const int interrupted_errno = errno;
  ::eventfd_write(event_.get(), 1);
  errno = interrupted_errno;
}

void Waker::Reset() const {
  eventfd_t count = 0;
  ::eventfd_read(event_.get(), &count);
}

}  // namespace headroom
