// Decides whether a job failed for want of memory. Its exit status alone cannot tell: a compiler
// driver reports a killed child as 1, 9, 254 or 255, in any language or not at all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"
#include "toolchain/command.h"

namespace headroom {

// What is known of an attempt that failed, and that we did not end ourselves.
struct FailedAttempt {
  int exit_code = 0;  // Ignored if `signal` is set.
  int signal = 0;     // The one that ended the job's first process, if any did.
  std::string_view command;
  std::string_view output;
  CommandTraits traits;
  // Whether the kernel's oom_kill counter rose while it ran; empty where there is no counter.
  std::optional<bool> kernel_killed;
  bool memory_was_short = false;  // Near its end: little headroom, or thrashing.
  bool had_company = false;       // Other jobs ran beside it.
  bool was_rerun_alone = false;   // This attempt was already the rerun that a verdict asked for.
  Bytes peak;
  Seconds duration{};
};

enum class Blame : uint8_t {
  kJob,        // An ordinary failure: report it as Ninja would.
  kAmbiguous,  // Rerun it alone, claiming nothing about memory. Never said of a rerun.
  kMemory,     // Rerun it alone or, if that cannot help, say that it does not fit.
};

struct Verdict {
  Blame blame = Blame::kJob;
  // What happened, to follow the output's name: "was killed (out of memory)", "crashed
  // (segmentation fault)". Empty for an ordinary failure.
  std::string reason;
};

Verdict Judge(const FailedAttempt& attempt);

}  // namespace headroom
