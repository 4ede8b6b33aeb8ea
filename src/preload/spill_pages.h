// The half of the spill library that moves pages; spill.cc is the half that learns of them.
//
// Memory lies in two zones: the heap that malloc grows with brk, and a reserved range from which
// the program's own mmap calls are served. Each page has a fixed place in one sparse, unlinked
// file. It begins "kept", as ordinary anonymous memory. Once the job's processes keep more than
// their allowance, the oldest pages are written to the file, which is then mapped over them. They
// are page cache from then on: the kernel holds those in use and drops the rest, and need not kill.
//
// A page cannot be moved while another thread might write to it. So a process with threads spills
// its newest pages instead, before it has been given them.
//
// A shared mapping would let a forked child write to its parent's heap. Before a fork the file is
// therefore mapped privately and closed, never to change again, and each side starts another.
//
// Calls go straight to the kernel where the C library's would be ours, could cancel the thread, or
// are missing from an old glibc.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "preload/spill_account.h"

namespace headroom::spill {

using Address = uintptr_t;

constexpr size_t kZoneSize = SpillAccount::kFileSize / 2;
constexpr size_t kStep = 4 << 20;  // Memory moves to the file in pieces of this size.
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// A page's state is 0 if it is not ours, or else its protection and one of these.
constexpr uint8_t kKept = 0x10;  // Its place in the file is a hole.
constexpr uint8_t kSpilled = 0x20;
constexpr uint8_t kProtection = PROT_READ | PROT_WRITE | PROT_EXEC;

struct Zone {
  Address begin;
  std::atomic<Address> end;  // Of the part in use. It only grows.
  Address oldest;            // Nothing below this is left to spill.
  size_t offset;             // In the file.
  size_t kept;
  uint8_t* states;
};

// Adjacent pages in one state.
struct Run {
  Zone* zone;
  Address begin;
  size_t size;
  uint8_t state;

  size_t Offset() const { return zone->offset + (begin - zone->begin); }
};

struct Self {
  SpillAccount* account;  // Null unless this process is to spill.
  SpillAccount::Process* entry;
  size_t page;
  pid_t pid;
  Zone heap;
  Zone maps;
  int file;                // Or 0, until one is needed.
  struct stat identity;    // Of the file.
  std::atomic<int> forks;  // In progress.
  std::atomic<bool> locked;
};

inline constinit Self self{};

inline void* Pointer(Address address) { return reinterpret_cast<void*>(address); }
inline Address AddressOf(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline Address PageDown(Address address) { return address & ~(self.page - 1); }
inline Address PageUp(Address address) { return PageDown(address + self.page - 1); }

inline void* SystemMap(Address at, size_t size, long protection, long flags, long file = -1,
                       size_t offset = 0) {
  return Pointer(syscall(SYS_mmap, at, size, protection, flags, file, offset));
}

// Going on would risk a wrong result, so the process ends, and the governor says why.
inline void Require(bool done) {
  if (done) return;
  self.account->error = errno;
  raise(SIGKILL);
  _exit(1);
}

// Also keeps out signal handlers, which could write to a page while it is being moved.
class Lock {
 public:
  Lock() {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &signals_);
    const timespec moment{0, 50'000};
    while (self.locked.exchange(true)) syscall(SYS_nanosleep, &moment, nullptr);
  }
  Lock(const Lock&) = delete;
  ~Lock() {
    self.locked = false;
    sigprocmask(SIG_SETMASK, &signals_, nullptr);
  }

 private:
  sigset_t signals_{};
};

// All that follows needs the lock.

template <typename Visit>
void ForEachRun(Address begin, Address end, Visit visit) {
  for (Zone* zone : {&self.heap, &self.maps}) {
    const Address stop = std::min<Address>(end, zone->end);
    for (Address at = std::max(begin, zone->begin); at < stop;) {
      const uint8_t* state = zone->states + (at - zone->begin) / self.page;
      Run run{zone, at, 0, *state};
      for (; at < stop && *state == run.state; ++state) at += self.page;
      run.size = at - run.begin;
      visit(run);
    }
  }
}

inline void SetState(const Run& run, uint8_t state) {
  Zone& zone = *run.zone;
  memset(zone.states + (run.begin - zone.begin) / self.page, state, run.size / self.page);
  if ((run.state & kKept) != 0) zone.kept -= run.size;
  if ((state & kKept) != 0) zone.kept += run.size;
  if (state == (kKept | kReadWrite)) zone.oldest = std::min(zone.oldest, run.begin);
  if (self.entry != nullptr) self.entry->kept = self.heap.kept + self.maps.kept;
}

// The zone has grown by new anonymous memory.
inline void Extend(Zone& zone, Address end) {
  const Address begin = zone.end.exchange(end);
  SetState({&zone, begin, end - begin, 0}, kKept | kReadWrite);
}

inline void CreateFile() {
  const char* const directory = self.account->directory.data();
  long file =
      syscall(SYS_openat, AT_FDCWD, directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (file < 0) {  // Not every file system has O_TMPFILE.
    static constexpr std::array kName = std::to_array("/.headroom-spill-XXXXXX");
    static std::array<char, sizeof self.account->directory + kName.size()> path;
    memcpy(stpcpy(path.data(), directory), kName.data(), kName.size());
    file = mkostemp(path.data(), O_CLOEXEC);
    Require(file >= 0 && unlink(path.data()) == 0);
  }
  // Out of the way of shells, which take low numbers without asking.
  self.file = fcntl(static_cast<int>(file), F_DUPFD_CLOEXEC, 200);
  Require(self.file >= 0 && ftruncate(self.file, SpillAccount::kFileSize) == 0 &&
          syscall(SYS_fstat, self.file, &self.identity) == 0);
  syscall(SYS_close, file);
  if (self.entry != nullptr) self.entry->file = self.file;
}

// The program may have closed our descriptor, and be using the number for its output.
inline int File() {
  if (self.file == 0) CreateFile();
  struct stat now {};
  const int saved = errno;
  errno = EBADF;
  Require(syscall(SYS_fstat, self.file, &now) == 0 && now.st_dev == self.identity.st_dev &&
          now.st_ino == self.identity.st_ino);
  errno = saved;
  return self.file;
}

inline void Erase(const Run& run) {
  Require(syscall(SYS_fallocate, File(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, run.Offset(),
                  run.size) == 0);
}

inline void Remap(const Run& run, int flags, int file) {
  Require(SystemMap(run.begin, run.size, run.state & kProtection, flags | MAP_FIXED, file,
                    file < 0 ? 0 : run.Offset()) != MAP_FAILED);
}

// A page at a time: a longer write is cached in large folios, each of which is written again,
// whole, for one changed byte. Pages of zeros stay holes, so that the file's blocks tell the true
// size.
inline void WriteOut(const Run& run, int file) {
  for (size_t done = 0; done < run.size; done += self.page) {
    const char* const bytes = static_cast<const char*>(Pointer(run.begin + done));
    if (bytes[0] == 0 && memcmp(bytes, bytes + 1, self.page - 1) == 0) continue;
    errno = ENOSPC;  // Which is what a short write means.
    Require(syscall(SYS_pwrite64, file, bytes, self.page, run.Offset() + done) ==
            static_cast<long>(self.page));
  }
  // The kernel can drop only what has reached the disk.
  sync_file_range(file, static_cast<off_t>(run.Offset()), static_cast<off_t>(run.size),
                  SYNC_FILE_RANGE_WRITE);
}

// No other thread may be using the pages.
inline void MoveToFile(const Run& run, bool with_contents) {
  if (run.state != (kKept | kReadWrite)) return;
  const int file = File();
  struct statfs disk {};
  errno = ENOSPC;
  Require(fstatfs(file, &disk) == 0 &&
          disk.f_bavail * disk.f_bsize > self.account->disk_reserve + run.size);
  if (with_contents) WriteOut(run, file);
  Remap(run, MAP_SHARED, file);
  // A child made behind the back of pthread_atfork must not be able to write to our heap.
  Require(syscall(SYS_madvise, run.begin, run.size, MADV_DONTFORK) == 0);
  // Compilers chase pointers. Reading ahead fetches twenty times as much, and evicts what is
  // needed.
  syscall(SYS_madvise, run.begin, run.size, MADV_RANDOM);
  SetState(run, kSpilled | kReadWrite);
}

// Gives the pages' memory and disk back. They read as zeros afterwards.
inline void Discard(const Run& run) {
  if ((run.state & kSpilled) != 0) Erase(run);
  // MADV_DONTNEED would bring back the file's contents, where a fork has left them underneath.
  if ((run.state & kKept) != 0) Remap(run, kAnonymous, -1);
}

// The pages have been unmapped, or something else is mapped there.
inline void Forget(const Run& run) {
  if ((run.state & kSpilled) != 0) Erase(run);
  SetState(run, 0);
}

// Returns what the job's other processes keep. On the way it frees the entries of those that have
// ended, and takes one for this process.
inline uint64_t KeptByOthers() {
  uint64_t kept = 0;
  for (SpillAccount::Process& process : self.account->processes) {
    if (&process == self.entry) continue;
    int32_t pid = process.pid;
    // An entry with our own id is that of the program which this process ran before.
    if (pid != 0 && pid != self.pid && kill(pid, 0) == 0) {
      kept += process.kept;
    } else if (self.entry != nullptr) {
      if (pid != 0) process.pid.compare_exchange_strong(pid, 0);
    } else if (process.pid.compare_exchange_strong(pid, self.pid)) {
      self.entry = &process;
      process.file = self.file;
      process.kept = self.heap.kept + self.maps.kept;
    }
  }
  return kept;
}

inline bool OverAllowance() {
  return KeptByOthers() + self.heap.kept + self.maps.kept > self.account->allowance;
}

inline bool HasOneThread() {
  struct stat tasks {};
  return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
         tasks.st_nlink == 3;
}

// False if nothing is left to spill.
inline bool SpillOldest() {
  const auto left = [](const Zone& zone) { return zone.oldest < zone.end ? zone.kept : 0; };
  Zone& zone = left(self.heap) > left(self.maps) ? self.heap : self.maps;
  if (left(zone) == 0) return false;
  const Address begin = zone.oldest;
  zone.oldest = std::min<Address>(begin + kStep, zone.end);
  // A coroutine's stack may be on the heap, and we are writing to it.
  const Address stack = AddressOf(__builtin_frame_address(0));
  if (stack + kStep < begin || stack > zone.oldest + kStep) {
    ForEachRun(begin, zone.oldest, [](const Run& run) { MoveToFile(run, /*with_contents=*/true); });
  }
  return true;
}

// Brings the job back within its allowance, after it has grown by [begin, end), which nobody has
// written to. Returns false if only that could be moved, because other threads use the rest.
inline bool Balance(Address begin, Address end) {
  const int saved = errno;
  bool balanced = true;
  // The child of a vfork has its parent's memory, but not its descriptors.
  if (self.forks == 0 && getpid() == self.pid && OverAllowance()) {
    balanced = HasOneThread();
    if (!balanced || end - begin > self.account->allowance / 2) {
      ForEachRun(begin, end, [](const Run& run) { MoveToFile(run, /*with_contents=*/false); });
    }
    while (balanced && OverAllowance() && SpillOldest()) {
    }
  }
  errno = saved;
  return balanced;
}

// Makes what is spilled private, as a fork needs it to be. It counts as kept again, since writing
// to it now takes anonymous memory.
inline void FreezeFile() {
  if (self.file == 0) return;
  const int file = File();
  ForEachRun(0, ~Address{0}, [file](const Run& run) {
    if ((run.state & kSpilled) == 0) return;
    Remap(run, MAP_PRIVATE | MAP_NORESERVE, file);
    SetState(run, kKept | (run.state & kProtection));
  });
  syscall(SYS_close, file);
  self.file = 0;
  if (self.entry != nullptr) self.entry->file = 0;
}

}  // namespace headroom::spill
