#include "governor/witness.h"

#include <algorithm>
#include <cmath>

#include "governor/job.h"

namespace headroom {

void Witness::Observe(const Snapshot& now, const Usage& usage, int large_parts) {
  if (!usage.alive) return;
  const auto wind = [&now](std::optional<Seconds>& since, bool holds) {
    if (holds || since) since = holds ? 0s : *since + now.since_last;
  };
  wind(clues_.since_short, now.room.is_short());
  wind(clues_.since_low, now.room.is_low);
  const double kept = std::exp(-(now.since_last / now.tuning.shortage_echo));
  clues_.beside_strangers = std::max(now.room.strangers, clues_.beside_strangers * kept);
  clues_.had_company |= now.others.working > 0;
  clues_.most_at_once = std::max(clues_.most_at_once, usage.workers + large_parts);
  TakeOver({.ran_compiler = usage.runs_compiler,
            .ran_nvcc = usage.runs_nvcc,
            .hosted_ninja = usage.hosts_ninja,
            .largest_process = usage.largest_process});
}

void Witness::TakeOver(const Clues& of_part) {
  clues_.ran_compiler |= of_part.ran_compiler;
  clues_.ran_nvcc |= of_part.ran_nvcc;
  clues_.hosted_ninja |= of_part.hosted_ninja;
  clues_.lost_process |= of_part.lost_process;
  clues_.largest_process = std::max(clues_.largest_process, of_part.largest_process);
}

void KillWatch::Count(Seconds time, uint64_t kernel_kills) {
  if (std::exchange(kills_, kernel_kills) >= kernel_kills) return;
  killed_at_ = time;
  largest_then_ = largest_;
}

bool KillWatch::Took(Seconds time, const Clues& clues, Bytes size, const Tuning& tuning) const {
  return kills_ > clues.kernel_kills_at_start && time - killed_at_ <= tuning.exit_echo &&
         size > std::max(largest_then_ / 2, tuning.trifle);
}

}  // namespace headroom
