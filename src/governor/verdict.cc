#include "governor/verdict.h"

namespace headroom {
namespace {

using Cause = Exit::Cause;

constexpr int kTimeoutExitCode = 124;
constexpr int kNotFoundExitCode = 127;
constexpr Verdict kKilledByKernel{Blame::kMemory, "was killed (out of memory)"};

bool IsOnlyCompiler(const CommandTraits& traits) {
  return traits.is_toolchain() && !traits.has_other_steps;
}

bool RanTool(const Evidence& job) { return job.ran_compiler || job.traits.role != Role::kOther; }

// Whether an error that it printed outweighs a kill. We know how compilers report a killed child,
// but any other program may call that an error, in words of its own.
bool ExplainsItself(const Evidence& job) {
  return job.signs.diagnostic || job.exit_code == kNotFoundExitCode ||
         (IsOnlyCompiler(job.traits) && !job.lost_process);
}

// While memory was plentiful, what a test or a script prints about dying proves nothing.
OutputSigns CredibleSigns(const Evidence& job) {
  if (IsOnlyCompiler(job.traits) || job.kernel_killed || job.memory_was_low) return job.signs;
  OutputSigns signs = job.signs;
  signs.killed &= RanTool(job);
  signs.signalled &= RanTool(job);
  signs.allocation_failed &= job.allocations_limited;
  return signs;
}

Verdict JudgeMemory(const Evidence& job, const Tuning& tuning) {
  const OutputSigns signs = CredibleSigns(job);
  const bool compiler = IsOnlyCompiler(job.traits);
  const bool scarce = job.memory_was_short || job.kernel_killed;
  const bool killed = job.cause == Cause::kKilled || signs.killed;
  const bool could_be_victim = CouldBeKernelsVictim(job, tuning);

  if (job.traits.own_timeout > 0s && job.duration >= job.traits.own_timeout &&
      (killed || job.exit_code == kTimeoutExitCode)) {
    return scarce ? Verdict{Blame::kUnsure, "ran past its own timeout"} : Verdict{};
  }
  if (killed) {
    if (job.kernel_killed && (could_be_victim || !job.had_company)) return kKilledByKernel;
    // earlyoom, systemd-oomd and sandboxes kill without the kernel counting it.
    if (!job.kernel_killed && job.memory_was_low && could_be_victim) {
      return {Blame::kMemory, "was killed (while memory was short)"};
    }
    const bool only_code = job.cause == Cause::kKilled && !job.is_direct;
    return {Blame::kUnsure, only_code ? "was killed (exit code 137)" : "was killed (SIGKILL)"};
  }
  if (signs.disk_full) return {};
  if (job.cause == Cause::kBusError || signs.bus_error) return {Blame::kDisk};
  if (job.traits.own_memory_limit && (signs.allocation_failed || !job.kernel_killed)) return {};
  if (signs.cannot_fork && job.processes_limited && job.had_company) {
    return {Blame::kProcesses, "could not start a process"};
  }
  if (signs.allocation_failed) {
    const Blame otherwise = job.allocations_limited ? Blame::kAllocationLimit : Blame::kUnsure;
    return {scarce ? Blame::kMemory : otherwise, "failed to allocate memory"};
  }
  if (job.cause == Cause::kTerminated || signs.terminated) {
    if (!job.memory_was_low || !could_be_victim) return {};
    return {Blame::kMemory, "was killed (SIGTERM while memory was short)"};
  }
  if (job.cause == Cause::kCrashed || signs.crashed) {
    return scarce || (compiler && job.had_company) ? Verdict{Blame::kUnsure, "crashed"} : Verdict{};
  }
  if (signs.signalled) {
    return job.kernel_killed ? kKilledByKernel : Verdict{Blame::kUnsure, "was ended by a signal"};
  }
  if (job.kernel_killed) {
    // Nothing says that this job was killed, but something was while it ran.
    if (!could_be_victim || (signs.plain_error && ExplainsItself(job))) return {};
    // A compiler that rejects its input says where.
    if ((job.traits.is_toolchain() || job.lost_process) && !signs.diagnostic) {
      return kKilledByKernel;
    }
    if ((!job.had_company || job.served) && job.memory_was_short) return kKilledByKernel;
    return {Blame::kUnsure, "failed while the kernel was killing processes"};
  }
  // ccache and threaded nvcc can report a killed child as 255 and no more.
  if (compiler && job.silent && (job.memory_was_low || job.exit_code == 255)) {
    return {Blame::kUnsure, "failed without a message"};
  }
  return {};
}

}  // namespace

bool CouldBeKernelsVictim(const Evidence& job, const Tuning& tuning) {
  return job.served || job.peak >= tuning.trifle * 2;
}

Verdict Judge(const Evidence& job, const Tuning& tuning) {
  const Verdict verdict = JudgeMemory(job, tuning);
  // Any program may have a timer of its own, and nothing in its failure need say so.
  const bool rejected_input = job.signs.plain_error && (IsOnlyCompiler(job.traits) ||
                                                        (RanTool(job) && job.signs.diagnostic));
  const bool interrupted = job.cause == Cause::kInterrupted && job.is_direct;
  if (job.was_paused && !rejected_input && !interrupted && !job.signs.disk_full &&
      (verdict.blame == Blame::kJob || verdict.blame == Blame::kUnsure)) {
    return {Blame::kPause, "failed after it had been paused"};
  }
  return verdict;
}

}  // namespace headroom
