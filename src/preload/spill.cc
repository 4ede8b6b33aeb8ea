// The library that a job loads when it is too large for the memory. It stands in front of malloc
// and mmap, to learn which memory the program has and when that grows; spill_pages.h moves it to a
// file. The allocator stays the program's own.

#if defined(__LP64__)  // The zones need the address space.

#include <dlfcn.h>
#include <malloc.h>

#include <cstdarg>

#include "preload/spill_pages.h"

// This runs only under glibc, but a static ninja that is built with musl's headers carries it too.
#undef mmap64
#ifndef M_MMAP_MAX
#define M_TRIM_THRESHOLD (-1)
#define M_MMAP_MAX (-4)
#define M_ARENA_MAX (-8)
#endif
constexpr bool kAsInLibc = noexcept(free(nullptr));

// An old glibc has dlsym only in libdl, and another C library has none of the rest.
#pragma GCC visibility push(default)
#pragma weak dlsym
extern "C" {
[[gnu::weak]] void* __libc_malloc(size_t) noexcept;
[[gnu::weak]] void* __libc_calloc(size_t, size_t) noexcept;
[[gnu::weak]] void* __libc_realloc(void*, size_t) noexcept;
[[gnu::weak]] void* __libc_memalign(size_t, size_t) noexcept;
[[gnu::weak]] void __libc_free(void*) noexcept;
[[gnu::weak]] int __libc_mallopt(int, int) noexcept;
[[gnu::weak]] void* __sbrk(intptr_t) noexcept;
[[gnu::weak]] int __register_atfork(void (*)(), void (*)(), void (*)(), void*) noexcept;
}
#pragma GCC visibility pop

namespace headroom::spill {
namespace {

constexpr size_t kLargeBlock = 1 << 20;  // From here on, a block of malloc's is handled by itself.

// The definitions that ours hide.
struct Hidden {
  decltype(&::malloc) malloc;
  decltype(&::calloc) calloc;
  decltype(&::realloc) realloc;
  decltype(&::memalign) memalign;
  decltype(&::free) free;
  decltype(&::sbrk) sbrk;
};

// The first call comes before there is a second thread, since starting one allocates.
const Hidden& Next() {
  static constinit Hidden next{};
  static constinit bool known = false;
  if (known) return next;
  known = true;
  // These serve while dlsym itself allocates.
  next = {__libc_malloc, __libc_calloc, __libc_realloc, __libc_memalign, __libc_free, __sbrk};
  if (dlsym == nullptr) return next;
  const auto find = []<typename Function>(Function, const char* name) {
    return reinterpret_cast<Function>(dlsym(RTLD_NEXT, name));
  };
  next = {find(next.malloc, "malloc"),   find(next.calloc, "calloc"),
          find(next.realloc, "realloc"), find(next.memalign, "memalign"),
          find(next.free, "free"),       find(next.sbrk, "sbrk")};
  return next;
}

Address Break() { return AddressOf(Next().sbrk(0)); }

void BeforeFork() {
  const Lock lock;
  ++self.forks;
  FreezeFile();
}

void AfterForkInParent() { --self.forks; }

void AfterForkInChild() {
  self.entry = nullptr;
  self.pid = getpid();
  self.forks = 0;
  self.locked = false;
}

SpillAccount* OpenAccount() {
  const char* const path = getenv(kSpillVariable);
  const int file = path != nullptr ? open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
  if (file < 0) return nullptr;
  struct stat status {};
  void* shared = MAP_FAILED;
  if (syscall(SYS_fstat, file, &status) == 0 && status.st_size == sizeof(SpillAccount)) {
    shared = SystemMap(0, sizeof(SpillAccount), kReadWrite, MAP_SHARED, file);
  }
  close(file);
  auto* const account = static_cast<SpillAccount*>(shared);
  return shared != MAP_FAILED && account->magic == SpillAccount::kMagic ? account : nullptr;
}

// If anything is missing, the program runs as it would have without us.
void Start() {
  SpillAccount* const account = __register_atfork != nullptr ? OpenAccount() : nullptr;
  if (account == nullptr) return;
  self.page = getpagesize();
  const size_t pages = kZoneSize / self.page;
  void* const maps = SystemMap(0, kZoneSize + 2 * pages, PROT_NONE, kAnonymous);
  if (maps == MAP_FAILED) return;
  void* const states =
      SystemMap(AddressOf(maps) + kZoneSize, 2 * pages, kReadWrite, kAnonymous | MAP_FIXED);
  if (states == MAP_FAILED) return;
  self.heap.end = self.heap.oldest = self.heap.begin = PageUp(Break());
  self.heap.states = static_cast<uint8_t*>(states);
  self.maps.end = self.maps.oldest = self.maps.begin = AddressOf(maps);
  self.maps.states = self.heap.states + pages;
  self.maps.offset = kZoneSize;
  self.pid = getpid();
  // We cannot see glibc's own calls to mmap, so all its memory is to be one heap that only grows.
  __libc_mallopt(M_MMAP_MAX, 0);
  __libc_mallopt(M_ARENA_MAX, 1);
  __libc_mallopt(M_TRIM_THRESHOLD, -1);
  if (__register_atfork(BeforeFork, AfterForkInParent, AfterForkInChild, nullptr) != 0) return;
  self.account = account;
}

[[gnu::constructor]] void StartAndKeepErrno() {
  const int saved = errno;
  Start();
  errno = saved;
}

// Takes in what the heap has grown by, and a block that nothing has been stored in yet.
bool Adopt(void* block, size_t size) {
  const Lock lock;
  const Address top = PageDown(Break());
  if (top > self.heap.end && top - self.heap.begin <= kZoneSize) Extend(self.heap, top);
  const Address begin = PageUp(AddressOf(block));
  return Balance(begin, std::max(begin, PageDown(AddressOf(block) + size)));
}

void* Allocated(void* block, size_t size) {
  if (self.account == nullptr || block == nullptr) return block;
  const Address top = PageDown(Break());
  const bool grew = top > self.heap.end && top - self.heap.begin <= kZoneSize;
  if ((grew || size >= kLargeBlock) && !Adopt(block, size) && grew) {
    // Among threads we may move only what is ours, so we borrow what the next blocks will come
    // from.
    void* const ahead = Next().malloc(kStep);
    if (ahead != nullptr) Adopt(ahead, kStep);
    Next().free(ahead);
  }
  return block;
}

bool IsInHeap(void* block) {
  return AddressOf(block) >= self.heap.begin && AddressOf(block) < self.heap.end;
}

bool Overlaps(const void* at, size_t size) {
  const auto overlaps = [&](const Zone& zone) {
    return AddressOf(at) < zone.end && AddressOf(at) + size > zone.begin;
  };
  return self.account != nullptr && AddressOf(at) % self.page == 0 &&
         (overlaps(self.heap) || overlaps(self.maps));
}

template <typename Visit>
void ForEachRunAt(const void* at, size_t size, Visit visit) {
  ForEachRun(AddressOf(at), PageUp(AddressOf(at) + size), visit);
}

// Where the program has unmapped part of a zone, the kernel may have put something else.
bool IsOurs(const void* at, size_t size) {
  if (!Overlaps(at, size)) return false;
  const Lock lock;
  bool ours = false;
  ForEachRunAt(at, size, [&ours](const Run& run) { ours |= run.state != 0; });
  return ours;
}

// Makes a call that changes the mapping at `at`, and if it succeeds, has `note` record that.
template <typename Call, typename Note>
long Change(const void* at, size_t size, Call call, Note note) {
  if (!Overlaps(at, size)) return call();
  const Lock lock;
  const long result = call();
  if (result != -1) ForEachRunAt(at, size, note);
  return result;
}

long Refuse(int error) {
  errno = error;
  return -1;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

void* mmap(void* at, size_t size, int protection, int flags, int file,
           off_t offset) noexcept(kAsInLibc) {
  // A wish for an address is granted: GCC writes the one that it got into precompiled headers.
  if (self.account != nullptr && at == nullptr && size > 0 && protection == kReadWrite &&
      (flags | MAP_NORESERVE) == kAnonymous) {
    const Lock lock;
    const Address begin = self.maps.end;
    if (size <= self.maps.begin + kZoneSize - begin) {
      if (SystemMap(begin, size, protection, kAnonymous | MAP_FIXED) == MAP_FAILED) {
        return MAP_FAILED;
      }
      Extend(self.maps, PageUp(begin + size));
      Balance(begin, self.maps.end);
      return Pointer(begin);
    }
  }
  const auto map = [&] {
    return AddressOf(SystemMap(AddressOf(at), size, protection, flags, file, offset));
  };
  return Pointer((flags & MAP_FIXED) != 0 ? Change(at, size, map, Forget) : map());
}

void* mmap64(void* at, size_t size, int protection, int flags, int file,
             off_t offset) noexcept(kAsInLibc) {
  return mmap(at, size, protection, flags, file, offset);
}

int munmap(void* at, size_t size) noexcept(kAsInLibc) {
  const auto unmap = [&] { return syscall(SYS_munmap, at, size); };
  return static_cast<int>(Change(at, size, unmap, Forget));
}

int mprotect(void* at, size_t size, int protection) noexcept(kAsInLibc) {
  const auto protect = [&] { return syscall(SYS_mprotect, at, size, long{protection}); };
  return static_cast<int>(Change(at, size, protect, [protection](const Run& run) {
    if (run.state != 0) SetState(run, (run.state & ~kProtection) | (protection & kProtection));
  }));
}

// A page's address is its place in the file, so ours can be moved only by copying.
void* mremap(void* at, size_t size, size_t wanted, int flags, ...) noexcept(kAsInLibc) {
  if (!IsOurs(at, size)) {
    va_list rest;
    va_start(rest, flags);
    void* const to = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);
    const auto remap = [&] { return syscall(SYS_mremap, at, size, wanted, long{flags}, to); };
    return Pointer(to != nullptr ? Change(to, wanted, remap, Forget) : remap());
  }
  if (wanted == 0 || (flags & ~MREMAP_MAYMOVE) != 0) return Pointer(Refuse(EINVAL));
  size = PageUp(size);
  wanted = PageUp(wanted);
  if (wanted < size) munmap(Pointer(AddressOf(at) + wanted), size - wanted);
  if (wanted <= size) return at;
  if (flags == 0) return Pointer(Refuse(ENOMEM));
  void* const moved = mmap(nullptr, wanted, kReadWrite, kAnonymous, -1, 0);
  if (moved == MAP_FAILED) return moved;
  memcpy(moved, at, size);
  munmap(at, size);
  return moved;
}

int madvise(void* at, size_t size, int advice) noexcept(kAsInLibc) {
  if (!IsOurs(at, size)) return static_cast<int>(syscall(SYS_madvise, at, size, long{advice}));
  if (advice <= MADV_WILLNEED) return 0;
  // Other advice would be lost when the pages move. Programs expect old kernels to refuse it.
  if (advice != MADV_DONTNEED && advice != MADV_FREE) return static_cast<int>(Refuse(EINVAL));
  const Lock lock;
  ForEachRunAt(at, size, [advice](const Run& run) {
    if (run.state == 0) syscall(SYS_madvise, run.begin, run.size, long{advice});
    Discard(run);
  });
  return 0;
}

// The heap must not shrink unseen.
void* sbrk(intptr_t change) noexcept(kAsInLibc) {
  return self.account != nullptr && change < 0 ? Pointer(Refuse(ENOMEM)) : Next().sbrk(change);
}
int malloc_trim(size_t /*pad*/) noexcept(kAsInLibc) { return 0; }
int mallopt(int /*option*/, int /*value*/) noexcept(kAsInLibc) { return 1; }

void* malloc(size_t size) noexcept(kAsInLibc) { return Allocated(Next().malloc(size), size); }

void* calloc(size_t count, size_t size) noexcept(kAsInLibc) {
  return Allocated(Next().calloc(count, size), count * size);
}

void* memalign(size_t alignment, size_t size) noexcept(kAsInLibc) {
  return Allocated(Next().memalign(alignment, size), size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept(kAsInLibc) {
  return memalign(alignment, size);
}

int posix_memalign(void** result, size_t alignment, size_t size) noexcept(kAsInLibc) {
  if (alignment < sizeof(void*) || (alignment & (alignment - 1)) != 0) return EINVAL;
  void* const block = memalign(alignment, size);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

// A large block would have had a mapping of its own, and gives its memory back as that would.
void free(void* block) noexcept(kAsInLibc) {
  const size_t size = IsInHeap(block) ? malloc_usable_size(block) : 0;
  if (size >= kLargeBlock && getpid() == self.pid) {
    const Lock lock;
    ForEachRun(PageUp(AddressOf(block)), PageDown(AddressOf(block) + size), Discard);
  }
  Next().free(block);
}

// A large block is copied by us, so that its new place is settled before it is filled.
void* realloc(void* block, size_t size) noexcept(kAsInLibc) {
  if (block == nullptr) return malloc(size);
  if (size < kLargeBlock || !IsInHeap(block)) return Allocated(Next().realloc(block, size), 0);
  const size_t had = malloc_usable_size(block);
  if (size <= had && size > had / 2) return block;
  // With some to spare, since glibc would have made growing by small steps cheap.
  void* const moved = malloc(std::max(size, size + size / 4));
  if (moved == nullptr) return nullptr;
  memcpy(moved, block, std::min(size, had));
  free(block);
  return moved;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
#pragma GCC visibility pop

}  // namespace headroom::spill

#endif
