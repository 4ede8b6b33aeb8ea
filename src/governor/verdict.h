// Decides why an attempt failed. Its exit status alone cannot tell: a compiler driver reports a
// killed child as 1, 9, 254 or 255, in any language or not at all, and a test can print anything.
// So the evidence is weighed in this order: the kernel's counter and the signal; how short memory
// was; the limits in force; and only then words in the output, and only those of a tool that the
// job really ran.
#pragma once

#include <cstdint>
#include <string_view>

#include "governor/machine.h"
#include "governor/tuning.h"
#include "toolchain/command.h"
#include "toolchain/signs.h"

namespace headroom {

// What is known of an attempt that failed, and that we did not end ourselves.
struct Evidence {
  int exit_code = 0;  // These three are as in Exit.
  Exit::Cause cause = Exit::Cause::kOwn;
  bool is_direct = false;
  CommandTraits traits;
  OutputSigns signs;
  bool silent = false;
  bool kernel_killed = false;        // The kernel's oom_kill counter rose while it ran.
  bool lost_process = false;         // One of the largest processes, its own, ended just then.
  bool memory_was_short = false;     // Near its end: little headroom, or thrashing.
  bool memory_was_low = false;       // That, or low enough for a daemon such as earlyoom.
  bool allocations_limited = false;  // By an inherited `ulimit -v`, or by strict overcommit.
  bool processes_limited = false;
  bool had_company = false;  // Other jobs ran beside it.
  bool was_paused = false;
  bool ran_compiler = false;  // Whatever its command says.
  bool served = false;        // Its work was done outside it.
  Bytes peak;
  Seconds duration{};
};

enum class Blame : uint8_t {
  kJob,        // An ordinary failure, or none.
  kDisk,       // A bus error, which is how a mapped file finds the disk full.
  kUnsure,     // It gets one rerun alone, with no claim about memory.
  kPause,      // We may have made it miss a deadline of its own.
  kProcesses,  // It could not fork.
  kEviction,
  kAllocationLimit,  // An inherited `ulimit -v`, or strict overcommit.
  kMemory,
};

struct Verdict {
  Blame blame = Blame::kJob;
  std::string_view what_happened;  // To follow the job's name: "was killed (out of memory)".
  bool is_our_doing = false;

  bool is_memory() const { return blame == Blame::kMemory || blame == Blame::kAllocationLimit; }
  bool stands() const { return blame == Blame::kJob || blame == Blame::kDisk; }
};

// The kernel kills the largest process that it may.
bool CouldBeKernelsVictim(const Evidence& job, const Tuning& tuning);

Verdict Judge(const Evidence& job, const Tuning& tuning);

}  // namespace headroom
