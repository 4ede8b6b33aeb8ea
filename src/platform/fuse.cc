#include "platform/fuse.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <tuple>

#include "platform/children.h"
#include "platform/poller.h"
#include "platform/process.h"

namespace headroom {
namespace {

constexpr Seconds kLongestToFill = 200ms;

bool BecomesReadable(const Fd& fd, Seconds within) {
  Poller poller;
  poller.Add(fd.get());
  return poller.Wait(within) && poller.ready(0);
}

[[noreturn]] void BeFuse(Bytes size, int socket, int filling) {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::prctl(PR_SET_NAME, "headroom-fuse");
  VolunteerToDie();
  // Whoever waits for one of our pipes to close must not wait for the fuse.
  ::dup2(socket, 0);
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

std::unique_ptr<Fuse> Fuse::Start(Bytes size) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return nullptr;
  auto socket = std::make_shared<const Fd>(ends[0]);
  const Fd its_socket(ends[1]);
  Fd filling;
  Fd its_filling;
  const pid_t pid = OpenPipe(filling, its_filling) ? ::fork() : -1;
  if (pid < 0) return nullptr;
  if (pid == 0) BeFuse(size, its_socket.get(), its_filling.get());
  std::unique_ptr<Fuse> fuse(new Fuse);
  fuse->pid_ = pid;
  fuse->socket_ = std::move(socket);
  fuse->filling_ = std::move(filling);
  return fuse;
}

Fuse::~Fuse() {
  if (!HasBlown()) ::kill(pid_, SIGKILL);
  CollectChild(pid_, /*wait=*/true);
}

void Fuse::WaitUntilFull() const { BecomesReadable(filling_, kLongestToFill); }
bool Fuse::HasBlown() const { return BecomesReadable(*socket_, 0s); }

}  // namespace headroom
