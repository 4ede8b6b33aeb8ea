#include "platform/thread.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <utility>

#include "platform/fd.h"

namespace headroom {
namespace {

// Once threads share the table, each time it grows the kernel waits some milliseconds for RCU.
void GrowDescriptorTable() {
  const Fd any(::open("/", O_PATH | O_CLOEXEC));
  const auto highest = static_cast<int>(std::min(::sysconf(_SC_OPEN_MAX), 1024L) - 1);
  const Fd high(::fcntl(any.get(), F_DUPFD_CLOEXEC, highest));
}

}  // namespace

bool Thread::Start(std::function<void()> work) {
  GrowDescriptorTable();
  work_ = std::move(work);
  const auto run = [](void* self) -> void* {
    static_cast<Thread*>(self)->work_();
    return nullptr;
  };
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  // glibc takes a host's thread-local data out of the stack, and refuses if too little is left.
  started_ = ::pthread_create(&thread_, &attributes, run, this) == 0 ||
             ::pthread_create(&thread_, nullptr, run, this) == 0;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::pthread_attr_destroy(&attributes);
  return started_;
}

void WakePromptly() {
  // The first version of sched_attr, which the C libraries do not declare.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds, deadline, period;
  } attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.slice_nanoseconds = 500'000;
  if (attributes.policy == SCHED_OTHER) ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool WakeFirst() {
  const sched_param lowest{.sched_priority = 1};
  if (::pthread_setschedparam(::pthread_self(), SCHED_FIFO, &lowest) == 0) return true;
  WakePromptly();
  return false;
}

void Thread::Join() {
  if (std::exchange(started_, false)) ::pthread_join(thread_, nullptr);
}

}  // namespace headroom
