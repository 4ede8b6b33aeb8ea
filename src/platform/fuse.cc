#include "platform/fuse.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <tuple>

#include "platform/children.h"
#include "platform/poller.h"
#include "platform/process.h"
#include "platform/resident.h"

namespace headroom {
namespace {

constexpr Seconds kLongestToFill = 200ms;

void WaitForEnd(const Fd& pipe, Seconds longest) {
  Poller poller;
  poller.Add(pipe.get());
  poller.Wait(longest);
}

pthread_mutex_t* NewMutexForChild() {
  void* const page = ::mmap(nullptr, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return nullptr;
  auto* const mutex = static_cast<pthread_mutex_t*>(page);
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  const bool works = ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) == 0 &&
                     ::pthread_mutex_init(mutex, &attributes) == 0;
  if (!works) ::munmap(page, sizeof(pthread_mutex_t));
  return works ? mutex : nullptr;
}

[[noreturn]] void BeFuse(Bytes size, pthread_mutex_t* life, int leash, int filling) {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::prctl(PR_SET_NAME, "headroom-fuse");
  VolunteerToDie();
  ::pthread_mutex_lock(life);
  // Whoever waits for one of our pipes to close must not wait for the fuse.
  ::dup2(leash, 0);
  ::dup2(filling, 1);
  constexpr int kCloseRange = 436;  // On every processor, since Linux 5.9.
  if (::syscall(kCloseRange, 2, ~0U, 0) != 0) {
    for (int fd = 2, end = static_cast<int>(::sysconf(_SC_OPEN_MAX)); fd < end; ++fd) ::close(fd);
  }
  std::ignore = ::mmap(nullptr, size.count(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  ::close(1);
  char nothing = 0;
  ::_exit(static_cast<int>(::read(0, &nothing, 1)));
}

}  // namespace

std::unique_ptr<Fuse> Fuse::Start(Bytes size, std::function<void()> on_blow) {
  std::unique_ptr<Fuse> fuse(new Fuse);
  Fd its_leash;
  Fd its_filling;
  if (!OpenPipe(its_leash, fuse->leash_) || !OpenPipe(fuse->filling_, its_filling)) return nullptr;
  fuse->life_ = NewMutexForChild();
  if (fuse->life_ == nullptr || (fuse->pid_ = ::fork()) < 0) return nullptr;
  if (fuse->pid_ == 0) BeFuse(size, fuse->life_, its_leash.get(), its_filling.get());
  const auto watch = [self = fuse.get(), on_blow = std::move(on_blow)] { self->Watch(on_blow); };
  return fuse->watcher_.Start(watch) ? std::move(fuse) : nullptr;
}

void Fuse::Watch(const std::function<void()>& on_blow) {
  WakeFirst();
  LockWatcherInMemory();
  WaitForEnd(filling_, 1h);
  ::pthread_mutex_lock(life_);
  if (!is_over_.exchange(true)) on_blow();
}

Fuse::~Fuse() {
  if (pid_ > 0 && !is_over_.exchange(true)) ::kill(pid_, SIGKILL);
  watcher_.Join();
  if (pid_ > 0) CollectChild(pid_, /*wait=*/true);
  if (life_ != nullptr) ::munmap(life_, sizeof(pthread_mutex_t));
}

void Fuse::WaitUntilFull() const { WaitForEnd(filling_, kLongestToFill); }

}  // namespace headroom
