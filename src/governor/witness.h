// Gathers, while an attempt runs, what a verdict on it will need.
#pragma once

#include <optional>

#include "governor/meter.h"

namespace headroom {

struct Clues {
  uint64_t kernel_kills_at_start = 0;
  bool began_crowded = false;  // Strangers would not make room, and it was started all the same.
  bool had_company = false;
  bool was_paused = false;  // It, or one of its parts.
  bool ran_compiler = false;
  bool ran_nvcc = false;
  bool hosted_ninja = false;
  bool lost_process = false;  // The kernel killed one, and the rest went on.
  int most_at_once = 1;       // Of its large processes.
  Bytes largest_process;
  Bytes beside_strangers;  // The most that strangers held lately.
  // How long before it was last seen alive memory was short, or low. Unset if it never was.
  std::optional<Seconds> since_short;
  std::optional<Seconds> since_low;
};

class Witness {
 public:
  Witness() = default;
  explicit Witness(const Clues& first) : clues_(first) {}

  // `large_parts` are at work beside the job's own processes.
  void Observe(const Snapshot& now, const Usage& usage, int large_parts);
  void NoteCompany() { clues_.had_company = true; }
  void NotePause() { clues_.was_paused = true; }
  void NoteLostProcess() { clues_.lost_process = true; }
  void TakeOver(const Clues& of_part);

  const Clues& clues() const { return clues_; }

 private:
  Clues clues_;
};

// Tells whom the kernel has killed, which its counter does not. It takes the largest process. If
// that was one worker of a pool, nothing but its sudden end will show it.
class KillWatch {
 public:
  void Count(Seconds time, uint64_t kernel_kills);
  void SetLargestProcess(Bytes size) { largest_ = size; }  // Of any job, after each sample.
  // Whether a process of the attempt that had this `size`, and has just ended, was the victim.
  bool Took(Seconds time, const Clues& clues, Bytes size, const Tuning& tuning) const;

 private:
  uint64_t kills_ = 0;
  Seconds killed_at_{};
  Bytes largest_;
  Bytes largest_then_;
};

}  // namespace headroom
