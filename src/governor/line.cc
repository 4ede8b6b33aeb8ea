#include "governor/line.h"

#include <algorithm>
#include <tuple>

namespace headroom {
namespace {

enum class Standing : uint8_t {
  kAtWork,
  kHeld,     // A part that was paused before it had grown.
  kStarter,  // It leads only if its parts all wait, and otherwise stands just behind the leader.
  kIdle,
  kIdleStarter,
};

Standing StandingOf(const Situation& now, const Job& job) {
  const Attempt& run = *job.attempt;
  if (StartsParts(job)) {
    const bool wants_room = job.paused() || run.growing || run.busy > now.tuning.waiting_core_share;
    return wants_room ? Standing::kStarter : Standing::kIdleStarter;
  }
  // Such as a server's client, whose turn may come only after those that are paused.
  const bool only_waits = !job.paused() && run.size < now.tuning.smallest_victim &&
                          run.busy < now.tuning.waiting_core_share;
  if (!run.working || only_waits) return Standing::kIdle;
  return job.IsSetAside(now.tuning) && run.peak < now.tuning.small && job.host != nullptr
             ? Standing::kHeld
             : Standing::kAtWork;
}

// What cannot be paused takes its memory whatever we do, and what only waits needs none. One that
// has yet to begin counts as older by its length, so that a long one does not end the build alone.
auto RankOf(const Situation& now, const Job& job) {
  const Standing standing = StandingOf(now, job);
  const bool is_timed = standing == Standing::kHeld && job.learned() != nullptr;
  return std::tuple(job.CanPause(), standing, !job.alone && !job.whole().alone,
                    job.attempt->place - (is_timed ? job.learned()->duration : 0s));
}

Job* First(const Situation& now, const std::vector<Job*>& line) {
  const auto first = std::ranges::find_if(line, [&now](const Job* job) {
    return job->CanPause() || (job->attempt->working && job->attempt->size > now.tuning.small);
  });
  return first != line.end() ? *first : nullptr;
}

}  // namespace

bool StartsParts(const Job& job) {
  const Attempt& run = *job.attempt;
  return run.parts.count > 0 || run.usage.hosts_ninja ||
         (run.division && job.host == nullptr && !run.spilled);
}

std::vector<Job*> Line(const Situation& now) {
  std::vector<Job*> line = now.running;
  std::erase_if(line, [](const Job* job) { return job->ending() || !job->attempt->usage.alive; });
  std::ranges::stable_sort(line, {}, [&now](const Job* job) { return RankOf(now, *job); });
  const auto first = std::ranges::find_if(line, &Job::CanPause);
  if (first != line.end()) {
    std::stable_partition(first + 1, line.end(), [](const Job* job) { return StartsParts(*job); });
  }
  return line;
}

std::optional<Seconds> PlaceOfFirst(const Situation& now, const std::vector<Job*>& line) {
  const Job* const first = First(now, line);
  if (first == nullptr || StandingOf(now, *first) > Standing::kHeld) return std::nullopt;
  return first->attempt->place;
}

Job* LeaderOf(const Situation& now, const std::vector<Job*>& line) {
  Job* const first = First(now, line);
  const std::optional<Seconds> theirs = now.others.oldest_start;
  if (first == nullptr || !theirs) return first;
  const std::optional<Seconds> ours = PlaceOfFirst(now, line);
  const bool is_ahead =
      ours && (first->alone != now.others.running_alone ? first->alone : *ours <= *theirs);
  return is_ahead ? first : nullptr;
}

}  // namespace headroom
