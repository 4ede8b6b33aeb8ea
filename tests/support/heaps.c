// Uses memory in each of the ways that a spilled program may, and checks every byte that it stored.
//
//   heaps WAY MIB OUTPUT
//
// On success OUTPUT names the folder of the file that the heap went to, or says that there was
// none.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : Fail(__LINE__))
enum { kMiB = 1 << 20, kBlock = 40000, kThreads = 4 };

static size_t size;

static void Fail(int line) {
  fprintf(stderr, "heaps.c:%d: error: check failed\n", line);
  _exit(1);
}

static void* Fill(void* memory, size_t bytes, uint64_t seed) {
  CHECK(memory != NULL && memory != MAP_FAILED);
  for (size_t i = 0; i < bytes / 8; ++i) ((uint64_t*)memory)[i] = seed * (i + 1);
  return memory;
}

// A seed of zero expects zeros.
static void Expect(const void* memory, size_t bytes, uint64_t seed) {
  for (size_t i = 0; i < bytes / 8; ++i) CHECK(((const uint64_t*)memory)[i] == seed * (i + 1));
}

static void** Grow(size_t bytes, uint64_t seed) {
  void** const blocks = calloc(bytes / kBlock + 1, sizeof(void*));
  for (size_t i = 0; i < bytes / kBlock; ++i) blocks[i] = Fill(malloc(kBlock), kBlock, seed + i);
  return blocks;
}

static void ExpectAll(void** blocks, uint64_t seed) {
  for (size_t i = 0; blocks[i] != NULL; ++i) Expect(blocks[i], kBlock, seed + i);
}

static char* Map(size_t bytes) {
  return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int StatusOf(pid_t child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

static void Blocks(void) {
  char* growing = NULL;
  for (size_t bytes = 4096; bytes <= 4 * kMiB; bytes *= 2) {
    growing = realloc(growing, bytes);
    if (bytes > 4096) Expect(growing, bytes / 2, 5);
    Fill(growing, bytes, 5);
  }
  void* aligned = NULL;
  CHECK(posix_memalign(&aligned, kMiB, 2 * kMiB) == 0 && (uintptr_t)aligned % kMiB == 0);
  Fill(aligned, 2 * kMiB, 6);
  void** const blocks = Grow(size, 1);
  Expect(aligned, 2 * kMiB, 6);
  free(aligned);
  Expect(calloc(2, kMiB), 2 * kMiB, 0);
  Expect(realloc(growing, 9 * kMiB), 4 * kMiB, 5);
  malloc_trim(0);
  ExpectAll(blocks, 1);
}

static void Maps(void) {
  char* const first = Fill(Map(8 * kMiB), 8 * kMiB, 3);
  char* const guarded = Fill(Map(2 * kMiB), 2 * kMiB, 4);
  CHECK(mprotect(guarded + kMiB, kMiB, PROT_NONE) == 0);
  char** const pieces = calloc(size / kMiB, sizeof(char*));
  for (size_t i = 0; i < size / kMiB; ++i) pieces[i] = Fill(Map(kMiB), kMiB, i + 1);

  const pid_t child = vfork();
  if (child == 0) _exit(*(volatile char*)(guarded + kMiB));
  CHECK(WIFSIGNALED(StatusOf(child)));
  CHECK(mprotect(guarded + kMiB, kMiB, PROT_READ) == 0);
  Expect(guarded, 2 * kMiB, 4);

  CHECK(madvise(first + 7 * kMiB, kMiB, MADV_DONTNEED) == 0);
  Expect(first + 7 * kMiB, kMiB, 0);
  CHECK(munmap(first + 6 * kMiB, kMiB) == 0);
  char* const fixed = mmap(first + 5 * kMiB, kMiB, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  Expect(fixed, kMiB, 0);
  CHECK(madvise(Fill(fixed, kMiB, 9), kMiB, MADV_DONTNEED) == 0);
  Expect(fixed, kMiB, 0);
  char* const moved = mremap(first, 4 * kMiB, 6 * kMiB, MREMAP_MAYMOVE);
  CHECK(moved != MAP_FAILED);
  Expect(moved, 4 * kMiB, 3);
  Expect(moved + 4 * kMiB, 2 * kMiB, 0);
  for (size_t i = 0; i < size / kMiB; ++i) Expect(pieces[i], kMiB, i + 1);
}

static void* Work(void* seed) {
  void** const blocks = Grow(size / kThreads, (uintptr_t)seed);
  ExpectAll(blocks, (uintptr_t)seed);
  return blocks;
}

static void Threads(void) {
  pthread_t threads[kThreads];
  for (uintptr_t i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, Work, (void*)(i + 1));
  for (uintptr_t i = 0; i < kThreads; ++i) {
    void* blocks = NULL;
    pthread_join(threads[i], &blocks);
    ExpectAll(blocks, i + 1);
  }
}

// Each side writes to the oldest blocks, which are in the file, and must not see the other's.
static void Forks(void) {
  void** const blocks = Grow(size, 1);
  int ready[2];
  CHECK(pipe(ready) == 0);
  pid_t child = fork();
  if (child == 0) {
    CHECK(read(ready[0], &child, 1) == 1);
    ExpectAll(blocks, 1);
    for (int i = 0; i < 50; ++i) Fill(blocks[i], kBlock, 77);
    _exit(0);
  }
  for (int i = 25; i < 75; ++i) Fill(blocks[i], kBlock, 88);
  void** const more = Grow(size / 8, 9);
  CHECK(write(ready[1], "", 1) == 1 && StatusOf(child) == 0);
  for (int i = 25; i < 75; ++i) {
    Expect(blocks[i], kBlock, 88);
    Fill(blocks[i], kBlock, 1 + i);
  }
  // This one the C library knows nothing of. It must do its parent no harm.
  void* const old = blocks[30];
  child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) _exit(Fill(old, kBlock, 99) == NULL);
  StatusOf(child);
  CHECK(system("true") == 0);
  ExpectAll(blocks, 1);
  ExpectAll(more, 9);
}

static void Describe(FILE* output) {
  FILE* const maps = fopen("/proc/self/maps", "r");
  for (char line[4096]; fgets(line, sizeof line, maps) != NULL;) {
    if (strstr(line, " (deleted)") == NULL || strstr(line, " /dev/zero") != NULL) continue;
    *strrchr(line, '/') = '\0';
    fprintf(output, "spilled to %s\n", strchr(line, '/'));
    return;
  }
  fprintf(output, "not spilled\n");
}

int main(int count, char** arguments) {
  CHECK(count >= 4);
  size = (size_t)atoi(arguments[2]) * kMiB;
  if (strcmp(arguments[1], "blocks") == 0) Blocks();
  if (strcmp(arguments[1], "maps") == 0) Maps();
  if (strcmp(arguments[1], "threads") == 0) Threads();
  if (strcmp(arguments[1], "forks") == 0) Forks();
  Describe(fopen(arguments[3], "w"));
  return 0;
}
