#include "governor/lessons.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"

namespace headroom {
namespace {

// Zero for a tool that has none.
int ThreadsToStore(const Snapshot& now, const Job& job) {
  const CommandTraits& traits = job.spec.traits;
  const bool has_threads = traits.nvcc || job.attempt->narrowed || job.plan.threads_seen > 1 ||
                           traits.Threads(static_cast<int>(std::ceil(now.cores))) > 1;
  return has_threads ? job.threads : 0;
}

// A cache need not show in the command, so a run that is both far smaller and far quicker than
// the last is taken for a hit too.
bool WasCacheHit(const Tuning& tuning, const Job& job) {
  const Reading& seen = job.seen();
  const bool cached = job.spec.traits.cached;
  const bool quick = seen.work < tuning.brief;
  if (!job.spec.known) return cached && quick && seen.peak < Usage::kLarge;
  const JobRecord known = WithThreads(tuning, *job.spec.known, job.threads);
  const bool quicker = known.duration > 0s ? seen.work < known.duration / 4 : quick;
  return (cached || quick) && quicker && seen.peak < known.peak / 2;
}

}  // namespace

bool IsBuild(const Job& job) {
  return job.is_divided_whole() && !job.spec.traits.is_toolchain() && !job.attempt->narrowed &&
         (job.clues().most_at_once > 1 || (job.spec.known && job.spec.known->guarded));
}

JobRecord LowerBoundOf(const Snapshot& now, const Job& job) {
  return {.peak = job.seen().peak, .lower_bound = true, .threads = ThreadsToStore(now, job)};
}

std::optional<Lesson> LessonOf(const Snapshot& now, const Job& job) {
  const Tuning& tuning = now.tuning;
  const std::optional<JobRecord>& known = job.spec.known;
  if (job.spec.shows_parts || job.clues().hosted_ninja) return std::nullopt;
  if (IsBuild(job)) {
    // A build needs room only for its largest process, which this run may not have started.
    const Bytes before = known && known->guarded ? known->peak : Usage::kLarge;
    const Bytes peak = std::max(job.clues().largest_process, before);
    return Lesson{{.peak = peak, .guarded = true}, Lesson::Source::kInferred};
  }
  // A local server's compiler was out of our sight. A farm's client is all that the job costs here.
  const bool was_out_of_sight = job.seen().served && job.spec.traits.venue != Venue::kRemote;
  if (was_out_of_sight || WasCacheHit(tuning, job)) {
    if (!known) return std::nullopt;
    if (was_out_of_sight || (job.spec.traits.cached && job.seen().peak < tuning.largest_client)) {
      return Lesson{*known, Lesson::Source::kEarlierBuild};
    }
    // With no cache in its command, the job may as well have shrunk. Each such run halves what is
    // believed, so that neither one hit nor one large run decides for ever.
    Lesson lesson{*known, Lesson::Source::kInferred};
    lesson.record.peak = known->peak / 2;
    return lesson;
  }

  JobRecord record = job.attempt->meter.Record();
  record.threads = ThreadsToStore(now, job);
  if (job.learned() != nullptr && record.peak > Usage::kLarge) {
    // Each build forgets half of how far earlier peaks lay above the last.
    const JobRecord last = WithThreads(tuning, *job.learned(), job.threads);
    record.spread = std::clamp(last.peak * (1 + last.spread / 2) / record.peak - 1, 0.0, 1.0);
  }
  return Lesson{record};
}

JobMemory AsJobMemory(const std::optional<JobRecord>& record, Seconds waited) {
  const JobRecord seen = record.value_or(JobRecord());
  // A job that was never sampled has no shape.
  const bool has_shape = seen.mean_share > 0;
  return {.peak_bytes = seen.peak.count(),
          .threads = seen.threads,
          .mean_bytes = (seen.peak * seen.mean_share).count(),
          .work_seconds = has_shape ? seen.duration.count() : 0,
          .waited_seconds = waited.count(),
          .guarded = seen.guarded,
          .spread = seen.spread,
          .curve = has_shape && seen.curve.is_known() ? seen.curve.Format() : ""};
}

}  // namespace headroom
