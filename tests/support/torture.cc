// usage: torture SEED STEPS
//
// Uses memory in every way that parking or spilling could get wrong, and checks all of it. Prints
// "ok" at the end, or what it found. With 0 steps it runs until its standard input closes.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

namespace {

const size_t kPage = ::getpagesize();
const size_t kWords = kPage / sizeof(uint64_t);
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

void Require(bool holds, const char* what) {
  if (holds) return;
  ::dprintf(STDOUT_FILENO, "torture: %s (%d)\n", what, errno);
  ::_exit(3);
}

// Pages, and a note of what each must hold. A stamp of zero stands for zeros.
struct Region {
  char* start = nullptr;
  std::vector<uint64_t> stamps;

  uint64_t* At(size_t page) const { return reinterpret_cast<uint64_t*>(start + page * kPage); }
  size_t size() const { return stamps.size() * kPage; }

  void Map(size_t pages, int sharing) {
    start = static_cast<char*>(
        ::mmap(nullptr, pages * kPage, kReadWrite, sharing | MAP_ANONYMOUS, -1, 0));
    Require(start != MAP_FAILED, "mmap failed");
    stamps.assign(pages, 0);
  }
  void Fill(size_t from, size_t to, uint64_t stamp) {
    for (size_t page = from; page < to; ++page) {
      stamps[page] = stamp + page;
      for (size_t i = 0; i < kWords; ++i) At(page)[i] = stamps[page] * (2 * i + 1);
    }
  }
  void Check(size_t from, size_t to, const char* what) const {
    for (size_t page = from; page < to; ++page) {
      uint64_t wrong = 0;
      for (size_t i = 0; i < kWords; ++i) wrong |= At(page)[i] ^ (stamps[page] * (2 * i + 1));
      Require(wrong == 0, what);
    }
  }
  void Check(const char* what) const { Check(0, stamps.size(), what); }
  void Advise(size_t from, size_t to, int advice) const {
    Require(::madvise(At(from), (to - from) * kPage, advice) == 0, "madvise failed");
  }
  void Cleared(size_t from, size_t to) { std::fill(&stamps[from], stamps.data() + to, 0); }
};

void AwaitSuccess(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) Require(errno == EINTR, "waitpid failed");
  errno = status;
  Require(status == 0, "a child failed, with this status");
}

std::atomic<int> signals_handled = 0;

class Worker {
 public:
  explicit Worker(uint64_t seed) : random_(seed) {
    for (Region& region : regions_) Renew(region);
    shared_.Map(16, MAP_SHARED);
  }

  void Step() {
    Region& region = regions_[Below(regions_.size())];
    const size_t from = Below(region.stamps.size());
    const size_t to = from + 1 + Below(region.stamps.size() - from);
    region.Check(from, to, "a page changed");
    switch (Below(20)) {
      case 0:
        return Discard(region, from, to);
      case 1:
        return Free(region, from, to);
      case 2:
        return Resize(region);
      case 3:
        return Protect(region, from, to);
      case 4:
        return Fork(region, from, to);
      case 5:
        return Vfork(region, from);
      case 6:
        return Lock(region, from);
      case 7:
        return Block(region, from);
      case 8:
        return Allocate();
      case 9:
        return Renew(region);
      case 10:
        return WipeOnFork(region, from, to);
      case 11:
        return LeaveOutOfFork(region, from, to);
      default:
        return region.Fill(from, to, Stamp());
    }
  }

  void CheckAll() const {
    for (const Region& region : regions_) region.Check("a page was wrong in the end");
    for (const Region& block : blocks_) block.Check("a block was wrong in the end");
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  uint64_t Stamp() { return random_() / 2 + 1; }

  void Renew(Region& region) {
    if (region.start != nullptr) ::munmap(region.start, region.size());
    region.Map(8 + Below(800), MAP_PRIVATE);
    region.Fill(0, Below(region.stamps.size()), Stamp());
  }

  static void Discard(Region& region, size_t from, size_t to) {
    region.Advise(from, to, MADV_DONTNEED);
    region.Cleared(from, to);
    region.Check(from, to, "discarded pages are not zeros");
  }

  void Free(Region& region, size_t from, size_t to) {
    region.Advise(from, to, MADV_FREE);
    region.Fill(from, to, Stamp());
  }

  void Resize(Region& region) {
    const size_t pages = 8 + Below(800);
    void* const moved = ::mremap(region.start, region.size(), pages * kPage, MREMAP_MAYMOVE);
    // Calls that split a mapping for a while may keep the kernel itself from joining it again.
    if (moved == MAP_FAILED && errno == EFAULT) return Renew(region);
    Require(moved != MAP_FAILED, "mremap failed");
    region.start = static_cast<char*>(moved);
    region.stamps.resize(pages);
    region.Check("mremap changed a page");
  }

  static void Protect(Region& region, size_t from, size_t to) {
    for (const int protection : {PROT_NONE, PROT_READ, PROT_READ | PROT_EXEC, kReadWrite}) {
      Require(::mprotect(region.At(from), (to - from) * kPage, protection) == 0, "mprotect failed");
      if (protection != PROT_NONE) region.Check(from, to, "a protected page changed");
    }
  }

  // Each side changes its copy, and must not see what the other does.
  void Fork(Region& region, size_t from, size_t to) {
    const uint64_t stamp = Stamp();
    const pid_t child = ::fork();
    Require(child >= 0, "fork failed");
    if (child == 0) {
      region.Check("the child saw its parent's write");
      Discard(region, from, to);
      region.Fill(0, to, stamp);
      shared_.Fill(0, 16, stamp);
      region.Check("the child lost a write");
      ::_exit(0);
    }
    region.Fill(from, to, Stamp());
    AwaitSuccess(child);
    region.Check("the parent saw its child's write");
    Require(shared_.At(0)[0] == stamp, "shared memory is shared no more");
  }

  void Vfork(Region& region, size_t page) {
    const uint64_t stamp = Stamp();
    const pid_t child = ::vfork();  // NOLINT(*vfork)
    if (child == 0) {
      // NOLINTBEGIN(*Vfork): sharing the memory is the point.
      region.Check("a vfork child saw a wrong page");
      region.Fill(page, page + 1, stamp);
      if (stamp % 4 == 0) ::execl("/bin/true", "true", nullptr);
      ::_exit(0);
      // NOLINTEND(*Vfork)
    }
    AwaitSuccess(child);
    Require(region.At(page)[0] == stamp + page, "a vfork child's write was lost");
  }

  void Lock(Region& region, size_t page) {
    if (::mlock(region.At(page), kPage) != 0) return;  // An ordinary user may have no allowance.
    region.Fill(page, page + 1, Stamp());
    std::this_thread::yield();
    ::munlock(region.At(page), kPage);
  }

  // The kernel writes into a page while the thread waits in a call.
  void Block(Region& region, size_t page) {
    std::array<int, 2> ends{};
    Require(::pipe2(ends.data(), O_CLOEXEC) == 0, "pipe failed");
    const uint64_t stamp = Stamp();
    std::thread writer([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(stamp % 2000));
      Require(::write(ends[1], &stamp, sizeof stamp) == sizeof stamp, "write failed");
    });
    Require(::read(ends[0], region.At(page), sizeof stamp) == sizeof stamp, "read was cut short");
    Require(region.At(page)[0] == stamp, "what was read is not there");
    writer.join();
    for (const int end : ends) ::close(end);
    region.Fill(page, page + 1, stamp);
  }

  // Small blocks move the break, and large ones are grown with mremap.
  void Allocate() {
    Region& block = blocks_[Below(blocks_.size())];
    const size_t pages = 1 + Below(Below(4) == 0 ? 400 : 24);
    const size_t kept = std::min(pages, block.stamps.size());
    block.start = static_cast<char*>(std::realloc(block.start, pages * kPage));
    Require(block.start != nullptr, "realloc failed");
    block.stamps.resize(pages);
    block.Check(0, kept, "realloc changed a block");
    block.Fill(kept, pages, Stamp());
  }

  static void WipeOnFork(Region& region, size_t from, size_t to) {
    region.Advise(from, to, MADV_WIPEONFORK);
    const pid_t child = ::fork();
    if (child == 0) {
      region.Cleared(from, to);
      region.Check("pages were not wiped");
      ::_exit(0);
    }
    AwaitSuccess(child);
    region.Advise(from, to, MADV_KEEPONFORK);
  }

  void LeaveOutOfFork(Region& region, size_t from, size_t to) {
    region.Advise(from, to, MADV_DONTFORK);
    region.Fill(from, to, Stamp());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const pid_t child = ::fork();
    if (child == 0) {
      Require(::msync(region.At(from), kPage, MS_ASYNC) != 0,
              "the child has pages that it must not");
      ::_exit(0);
    }
    AwaitSuccess(child);
    region.Advise(from, to, MADV_DOFORK);
  }

  std::mt19937_64 random_;
  std::array<Region, 4> regions_;
  std::array<Region, 16> blocks_;
  Region shared_;
};

bool InputIsClosed() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&input, 1, 0) > 0;
}

void Work(uint64_t seed, uint64_t steps) {
  Worker worker(seed);
  for (uint64_t step = 0; steps > 0 ? step < steps : !InputIsClosed(); ++step) {
    worker.Step();
    const int before = signals_handled;
    if (step % 8 == 0) {
      Require(::raise(SIGUSR1) == 0 && signals_handled != before, "a signal was lost");
    }
  }
  worker.CheckAll();
  sigset_t mask;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  Require(::sigismember(&mask, SIGUSR1) == 0, "the signal mask changed");
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc == 3, "usage: torture SEED STEPS");
  const uint64_t seed = std::strtoull(argv[1], nullptr, 10);
  const uint64_t steps = std::strtoull(argv[2], nullptr, 10);
  struct sigaction action {};
  action.sa_handler = [](int) { ++signals_handled; };
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGUSR1, SIGALRM}) ::sigaction(number, &action, nullptr);
  const itimerval often{.it_interval = {.tv_usec = 7000}, .it_value = {.tv_usec = 7000}};
  ::setitimer(ITIMER_REAL, &often, nullptr);

  std::vector<std::thread> threads;
  for (uint64_t i = 0; i < seed % 3; ++i) threads.emplace_back(Work, seed * 3 + i + 1, steps);
  Work(seed * 3, steps);
  for (std::thread& thread : threads) thread.join();
  std::puts("ok");
}
