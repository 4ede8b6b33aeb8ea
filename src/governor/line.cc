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

Standing StandingOf(const Snapshot& now, const Job& job) {
  const Reading& seen = job.seen();
  const bool only_waits = !job.paused() && seen.OnlyWaits(now.tuning);
  if (StartsParts(job)) {
    return only_waits && !seen.is_growing() ? Standing::kIdleStarter : Standing::kStarter;
  }
  // A server's client waits for a compiler that may be paused, so it must not come before that.
  if (!seen.working || (only_waits && job.size() < now.tuning.trifle)) return Standing::kIdle;
  return job.is_set_aside() && seen.peak < Usage::kLarge && job.host != nullptr ? Standing::kHeld
                                                                                : Standing::kAtWork;
}

// What cannot be paused takes its memory whatever we do, and what only waits needs none. One that
// has yet to begin counts as older by its length, so that a long one does not end the build alone.
auto RankOf(const Snapshot& now, const Job& job) {
  const Standing standing = StandingOf(now, job);
  const bool is_timed = standing == Standing::kHeld && job.learned() != nullptr;
  return std::tuple(job.can_pause(), standing, !job.plan.alone && !job.whole().plan.alone,
                    job.attempt->place - (is_timed ? job.learned()->duration : 0s));
}

const Job* First(const std::vector<const Job*>& line) {
  const auto first = std::ranges::find_if(line, [](const Job* job) {
    return job->can_pause() || (job->seen().working && job->size() > Usage::kLarge);
  });
  return first != line.end() ? *first : nullptr;
}

}  // namespace

bool StartsParts(const Job& job) {
  return job.attempt->parts.count > 0 || job.seen().usage.hosts_ninja ||
         (job.is_divided_whole() && !job.attempt->moves.has_spilled());
}

std::vector<const Job*> Line(const Snapshot& now) {
  using Ranked = std::pair<decltype(RankOf(now, Job())), const Job*>;
  std::vector<Ranked> ranked;
  for (const Job* job : now.running) {
    if (!job->ending() && job->seen().usage.alive) ranked.emplace_back(RankOf(now, *job), job);
  }
  std::ranges::stable_sort(ranked, {}, &Ranked::first);
  std::vector<const Job*> line;
  line.reserve(ranked.size());
  for (const auto& [rank, job] : ranked) line.push_back(job);
  const auto first = std::ranges::find_if(line, &Job::can_pause);
  if (first != line.end()) {
    std::stable_partition(first + 1, line.end(), [](const Job* job) { return StartsParts(*job); });
  }
  return line;
}

std::optional<Seconds> PlaceOfFirst(const Snapshot& now, const std::vector<const Job*>& line) {
  const Job* const first = First(line);
  if (first == nullptr || StandingOf(now, *first) > Standing::kHeld) return std::nullopt;
  return first->attempt->place;
}

const Job* LeaderOf(const Snapshot& now, const std::vector<const Job*>& line) {
  const Job* const first = First(line);
  const std::optional<Seconds> theirs = now.others.oldest_start;
  if (first == nullptr || !theirs) return first;
  const std::optional<Seconds> ours = PlaceOfFirst(now, line);
  const bool is_ahead = ours && (first->plan.alone != now.others.running_alone ? first->plan.alone
                                                                               : *ours <= *theirs);
  return is_ahead ? first : nullptr;
}

}  // namespace headroom
