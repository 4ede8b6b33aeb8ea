// Preloaded into a real toolchain, this makes one of its programs die, so that a test sees exactly
// what the programs above it then report.
//
//   VICTIM  the start of the program's name
//   FATE    "oom" to grow until something kills it, or the number of a signal; or "heavy" to live on
//           with 200 MiB more, as if its input were large
//   DEATHS  how many times, in all (default 1); each leaves a directory named death-N

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int ClaimDeath(void) {
  const int deaths = getenv("DEATHS") ? atoi(getenv("DEATHS")) : 1;
  for (int i = 0; i < deaths; ++i) {
    char name[32];
    snprintf(name, sizeof name, "death-%d", i);
    if (mkdir(name, 0777) == 0) return 1;
  }
  return 0;
}

static void Take(int mib) {
  for (; mib > 0; mib -= 4) {
    mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    usleep(2000);
  }
}

__attribute__((constructor)) static void Sabotage(void) {
  const char* const victim = getenv("VICTIM");
  const char* const fate = getenv("FATE");
  if (!victim || !fate || strncmp(program_invocation_short_name, victim, strlen(victim))) return;
  if (strcmp(fate, "heavy") == 0) {
    Take(200);
    return;
  }
  if (!ClaimDeath()) return;
  if (strcmp(fate, "oom") != 0) raise(atoi(fate));
  Take(1024);  // Bounded, in case a test forgets its limit.
  _exit(99);
}
