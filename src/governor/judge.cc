#include "governor/judge.h"

#include <csignal>

#include "base/text.h"
#include "toolchain/signs.h"

namespace headroom {
namespace {

// The kernel kills the largest process it may, which is hardly ever one this small.
constexpr Bytes kSmallestKernelVictim = 8_MiB;
// A program that is no compiler and crashed while smaller than this has a bug of its own.
constexpr Bytes kSmallestCrowdedCrash = 64_MiB;
constexpr int kTimeoutExitCode = 124;

// A shell reports its child's signal as 128 plus the number.
bool DiedOf(const FailedAttempt& attempt, int signal) {
  return attempt.signal != 0 ? attempt.signal == signal : attempt.exit_code == 128 + signal;
}

bool IsToolchain(const CommandTraits& traits) {
  return traits.role == Role::kCompile || traits.role == Role::kLink;
}

bool CouldBeKernelsVictim(const FailedAttempt& attempt) {
  return attempt.traits.venue != Venue::kOwnTree || attempt.peak >= kSmallestKernelVictim;
}

Verdict KilledByKernel() { return {Blame::kMemory, "was killed (out of memory)"}; }

Verdict JudgeKill(const FailedAttempt& attempt) {
  if (attempt.kernel_killed.value_or(false)) {
    if (!attempt.had_company || CouldBeKernelsVictim(attempt)) return KilledByKernel();
  } else if (attempt.memory_was_short) {
    // earlyoom, systemd-oomd and sandboxes kill without the kernel counting it.
    return {Blame::kMemory, "was killed (while memory was short)"};
  }
  const bool only_code = attempt.signal == 0 && DiedOf(attempt, SIGKILL);
  return {Blame::kAmbiguous, Concat("was killed (", only_code ? "exit code 137" : "SIGKILL", ")")};
}

// Nothing says that the job was killed, but the kernel did kill something while it ran.
Verdict JudgeBesideKernelKill(const FailedAttempt& attempt, const OutputSigns& signs) {
  if (signs.plain_error || !CouldBeKernelsVictim(attempt)) return {};
  // A compiler that rejects its input says where.
  if (IsToolchain(attempt.traits) && !signs.diagnostic) return KilledByKernel();
  if (!attempt.had_company && attempt.memory_was_short) return KilledByKernel();
  return {Blame::kAmbiguous, "failed while the kernel was killing processes"};
}

Verdict Weigh(const FailedAttempt& attempt) {
  const OutputSigns signs = ReadSigns(attempt.output);
  const CommandTraits& own = attempt.traits;
  const bool kernel_killed = attempt.kernel_killed.value_or(false);
  const bool scarce = attempt.memory_was_short || kernel_killed;
  const bool killed = DiedOf(attempt, SIGKILL) || signs.killed;

  if (own.own_timeout > 0s && attempt.duration >= own.own_timeout &&
      (killed || attempt.exit_code == kTimeoutExitCode)) {
    return scarce ? Verdict{Blame::kAmbiguous, "ran past its own timeout"} : Verdict{};
  }
  if (killed) return JudgeKill(attempt);
  if (signs.disk_full) return {};
  if (own.own_memory_limit && !kernel_killed) return {};
  if (signs.allocation_failed) {
    if (own.own_memory_limit) return {};
    // With memory to spare, the cause is more likely a limit on address space.
    return {scarce ? Blame::kMemory : Blame::kAmbiguous, "failed to allocate memory"};
  }
  if (DiedOf(attempt, SIGTERM) || signs.terminated) {
    if (!attempt.memory_was_short) return {};
    return {Blame::kMemory, "was killed (SIGTERM while memory was short)"};
  }
  if (DiedOf(attempt, SIGSEGV) || DiedOf(attempt, SIGBUS) || signs.crashed || signs.bus_error) {
    const bool crowded = attempt.had_company &&
                         (IsToolchain(attempt.traits) || attempt.peak >= kSmallestCrowdedCrash);
    return crowded || scarce ? Verdict{Blame::kAmbiguous, "crashed"} : Verdict{};
  }
  if (signs.signalled) {
    return kernel_killed ? KilledByKernel() : Verdict{Blame::kAmbiguous, "was ended by a signal"};
  }
  if (kernel_killed) return JudgeBesideKernelKill(attempt, signs);
  // ccache and threaded nvcc can report a killed child as 255 and no more.
  const bool silent = IsToolchain(attempt.traits) && Trim(attempt.output).empty();
  if (silent && (attempt.memory_was_short || attempt.exit_code == 255)) {
    return {Blame::kAmbiguous, "failed without a message"};
  }
  return {};
}

}  // namespace

Verdict Judge(const FailedAttempt& attempt) {
  Verdict verdict = Weigh(attempt);
  if (verdict.blame == Blame::kAmbiguous && attempt.was_rerun_alone) return {};
  return verdict;
}

}  // namespace headroom
