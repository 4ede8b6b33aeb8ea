#include "governor/estimates.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace headroom {
namespace {

using Sibling = Kind::Sibling;

// How many times the usual a job's time is, going by its source. Even an empty source costs
// something. Its peak does not go with the source: headers and templates decide that.
double BySource(const Tuning& tuning, const JobSpec& spec) {
  if (spec.source_size <= Bytes()) return 1;
  return std::pow((spec.source_size + 2_KiB) / 16_KiB, tuning.time_by_source);
}

Sibling AsSibling(const Tuning& tuning, const Job& job, const JobRecord& seen, bool complete) {
  const JobRecord one = WithThreads(tuning, seen, 1);
  return {one.peak, one.duration / BySource(tuning, job.spec), complete};
}

// The nearest siblings that got past `floor`, since the job is known not to be like the rest.
std::vector<Sibling> NearestSiblings(const Tuning& tuning, const Job& job, Bytes floor) {
  const auto& all = job.kind->siblings;
  auto before = std::make_reverse_iterator(all.lower_bound(job.id));
  auto after = all.upper_bound(job.id);
  std::vector<Sibling> nearest;
  nearest.reserve(tuning.furthest_sibling);
  int complete = 0;
  for (int seen = 0; seen < tuning.furthest_sibling && complete < tuning.enough_siblings; ++seen) {
    const bool more_before = before != all.rend();
    if (!more_before && after == all.end()) break;
    const bool look_back =
        after == all.end() || (more_before && Index(job.id) - Index(before->first) <=
                                                  Index(after->first) - Index(job.id));
    const Sibling& sibling = look_back ? (before++)->second : (after++)->second;
    const Bytes least = sibling.complete ? floor : std::max(floor, tuning.too_early_to_tell);
    if (sibling.peak < least) continue;
    nearest.push_back(sibling);
    complete += sibling.complete ? 1 : 0;
  }
  return nearest;
}

// The median by Kaplan and Meier's method. Small jobs finish first, so a median of finished ones
// would be too low; an unfinished one passes its weight on to those that are larger.
Estimate FromSiblings(const Tuning& tuning, std::vector<Sibling> siblings, Bytes first_guess,
                      Bytes least) {
  std::sort(siblings.begin(), siblings.end(),
            [](const Sibling& a, const Sibling& b) { return a.peak < b.peak; });
  Bytes peaks;
  Seconds durations{};
  for (const Sibling& sibling : siblings) {
    peaks += sibling.peak;
    durations += sibling.duration;
  }
  // Among siblings, time goes with size.
  const auto timed = [&](Estimate estimate) {
    estimate.duration = durations * (estimate.peak / std::max(peaks, 1_KiB));
    return estimate;
  };

  const Bytes largest = siblings.empty() ? Bytes() : siblings.back().peak;
  double surviving = 1;
  auto remaining = static_cast<double>(siblings.size());
  for (const Sibling& sibling : siblings) {
    if (sibling.complete) surviving *= 1 - 1 / remaining;
    remaining -= 1;
    if (surviving < 0.5) {
      return timed({.peak = sibling.peak * tuning.learned_allowance,
                    .safe = largest * tuning.learned_tolerance,
                    .worst = largest * tuning.sibling_spread,
                    .basis = Basis::kSiblings});
    }
  }
  const Bytes peak = std::max({first_guess, least, largest});
  const Estimate guess{
      .peak = peak,
      .safe = std::max(first_guess * tuning.first_guess_spread, peak * tuning.safe_spread),
      .worst = peak * tuning.first_guess_spread};
  return largest < first_guess ? guess : timed(guess);
}

// The job's estimate with its present threads, given that it gets at least as large as `floor`.
Estimate EstimateAbove(const Situation& now, const Job& job, Bytes floor) {
  const Tuning& tuning = now.tuning;
  const Kind& kind = *job.kind;
  const double cores = kind.cores * job.threads;
  if (job.spec.declared > Bytes()) {
    const Bytes peak = std::max(job.spec.declared, floor);
    return {.peak = peak, .safe = peak, .worst = peak, .cores = cores, .basis = Basis::kDeclared};
  }
  if (job.learned() != nullptr) {
    const JobRecord learned = WithThreads(tuning, *job.learned(), job.threads);
    const Bytes highest = learned.peak * (1 + learned.spread);
    if (floor <= highest * tuning.learned_tolerance + tuning.smallest_victim) {
      const Bytes peak = std::max(highest, floor) * tuning.learned_allowance;
      return {.peak = peak,
              .safe = peak,
              .worst = peak,
              .duration = learned.duration,
              .curve = CurveOf(tuning, learned),
              .cores = cores,
              .basis = Basis::kLearned};
    }
  }

  const JobRecord unit = WithThreads(tuning, {.peak = 1_GiB, .duration = 1s}, job.threads);
  const double larger = unit.peak / 1_GiB;
  const Bytes one_thread_floor = floor * (1 / larger);
  Bytes first_guess = std::min(job.spec.traits.first_guess,
                               std::max(now.room.capacity * tuning.largest_guess_share, 1_MiB));
  // That is for when this build has shown nothing better.
  if (kind.largest_finished > Bytes()) {
    first_guess = std::min(first_guess, std::max(kind.largest_finished, one_thread_floor));
  }
  Estimate guess = FromSiblings(tuning, NearestSiblings(tuning, job, one_thread_floor), first_guess,
                                one_thread_floor);
  guess.worst = guess.worst * larger;
  guess.peak = guess.peak * larger;
  guess.safe = std::max(guess.safe * larger, guess.peak);
  guess.duration *= unit.duration.count() * BySource(tuning, job.spec);
  guess.curve = kind.weight > 0 ? kind.curve : CurveOf(tuning, {});
  guess.cores = cores;
  return guess;
}

// The clock says how far along its curve a job is. But the machine may be faster or slower than
// last time, and the job cannot be past a rise that it has not made, nor short of one that it has.
void PlaceOnCurve(const Tuning& tuning, const Attempt& run, Estimate& estimate) {
  const Curve& curve = estimate.curve;
  const double reached = run.peak / std::max(estimate.peak, 1_KiB) * curve.HighestFrom(0);
  const double by_clock = run.work / estimate.duration;
  const double place = std::clamp(by_clock, curve.Passes(reached - tuning.place_slack),
                                  curve.Passes(reached + tuning.place_slack));
  estimate.duration = run.work + estimate.duration * (1 - place);
  // One that is overdue is not about to end just because it is overdue.
  estimate.place = std::min(place, std::clamp(1 / std::max(by_clock, 1.0), 0.8, 0.98));
  if (estimate.is_guess()) return;
  estimate.share_ahead = curve.HighestFrom(std::max(estimate.place - 1.0 / Curve::kSlices, 0.0));
}

}  // namespace

Curve CurveOf(const Tuning& tuning, const JobRecord& record) {
  if (record.curve.is_known()) return record.curve;
  return Curve::WithMean(record.mean_share > 0 ? record.mean_share : tuning.usual_mean_share);
}

JobRecord WithThreads(const Tuning& tuning, const JobRecord& seen, int threads) {
  const auto ratio = [&](double each) {
    return (1 + each * (threads - 1)) / (1 + each * (std::max(seen.threads, 1) - 1));
  };
  JobRecord scaled = seen;
  scaled.peak = seen.peak * ratio(tuning.memory_per_thread);
  scaled.duration = seen.duration / ratio(tuning.speed_per_thread);
  scaled.threads = threads;
  return scaled;
}

Seconds LikelyDuration(const Tuning& tuning, Seconds duration, Bytes peak) {
  return duration > 0s ? duration : 1s * (peak / tuning.size_per_second);
}

Seconds LikelyDuration(const Tuning& tuning, const JobSpec& spec) {
  const JobRecord known = spec.known.value_or(JobRecord{.peak = spec.traits.first_guess});
  return LikelyDuration(tuning, known.duration,
                        spec.declared > Bytes() ? spec.declared : known.peak);
}

JobRecord WholeRecord(const Tuning& tuning, const Job& job) {
  JobRecord record = job.Seen();
  record.curve = job.attempt->tracer.curve();
  if (job.learned() != nullptr && record.peak > tuning.small) {
    const JobRecord last = WithThreads(tuning, *job.learned(), job.threads);
    const Bytes highest = last.peak * (1 + last.spread * tuning.spread_kept);
    record.spread = std::clamp(highest / record.peak - 1, 0.0, 1.0);
  }
  return record;
}

void NoteFinished(const Tuning& tuning, const Job& job, const JobRecord& seen) {
  Kind& kind = *job.kind;
  const Sibling& sibling = kind.siblings[job.id] = AsSibling(tuning, job, seen, /*complete=*/true);
  kind.largest_finished = std::max(kind.largest_finished, sibling.peak);
  const double weight = seen.peak / 1_MiB * seen.duration.count();
  if (weight <= 0) return;
  kind.weight += weight;
  const Curve curve = CurveOf(tuning, seen);
  Curve::Shares mean;
  for (int i = 0; i < Curve::kSlices; ++i) {
    mean[i] = (kind.weighed_curves[i] += curve[i] * weight) / kind.weight;
  }
  kind.curve = Curve(mean);
}

void NoteUnfinished(const Tuning& tuning, const Job& job) {
  const Attempt& run = *job.attempt;
  if (run.usage.hosts_ninja || !run.usage.alive) return;
  // Dozens may be held at first sight, and would crowd out the siblings that tell something.
  if (job.host != nullptr && job.paused() && run.peak < tuning.too_early_to_tell) return;
  Kind& kind = *job.kind;
  if (!job.paused()) kind.cores += (std::min(run.busy, 1.0) - kind.cores) / 4;
  // It has done nothing but wait since it last grew, as a client of another machine does.
  const bool settled = run.busy < tuning.waiting_core_share && run.usage.in_io == 0 &&
                       std::min(run.still_for, run.idle_for) > 50ms + run.work / 2;
  const Sibling seen = AsSibling(tuning, job, job.Seen(), settled);
  Sibling& sibling = kind.siblings[job.id];
  if (seen.peak >= sibling.peak) sibling = seen;
}

int ThreadsAsked(const Situation& now, const Job& job) {
  const int asked = job.spec.traits.Threads(static_cast<int>(std::ceil(now.cores)));
  // Of any other tool than nvcc, threads are stored only if it had to be held to them.
  const bool was_narrowed = job.spec.known && !job.spec.traits.nvcc && asked == 1;
  return std::max({asked, job.threads_seen, job.kind->threads_seen,
                   was_narrowed ? 2 * job.spec.known->threads : 1});
}

void EstimateWaiting(const Situation& now, Job& job, int most_threads) {
  job.threads = std::min({ThreadsAsked(now, job), most_threads, job.kind->thread_cap,
                          job.thread_cap > 0 ? job.thread_cap : INT_MAX});
  for (;; --job.threads) {
    job.estimate = EstimateAbove(now, job, WithThreads(now.tuning, job.at_least, job.threads).peak);
    const bool gamble = job.learned() != nullptr && job.learned()->threads < job.threads;
    const bool fits =
        job.estimate.peak * (gamble ? now.tuning.thread_doubt : 1) <= now.room.capacity;
    if (job.threads == 1 || fits || job.estimate.basis == Basis::kDeclared) return;
  }
}

void EstimateRunning(const Situation& now, Job& job) {
  const Tuning& tuning = now.tuning;
  Attempt& run = *job.attempt;
  const Bytes floor = std::max(WithThreads(tuning, job.at_least, job.threads).peak, run.peak);
  if (!run.expected.is_guess() || floor >= run.expected_up_to || now.now >= run.expected_until) {
    run.expected = EstimateAbove(now, job, floor);
    run.expected_up_to = std::min(floor * (1 + tuning.estimate_life), run.expected.peak);
    run.expected_until = now.now + run.work * tuning.estimate_life;
  }
  Estimate& estimate = job.estimate = run.expected;
  const bool on_time = run.work < estimate.duration;
  if (estimate.duration > 0s) PlaceOnCurve(tuning, run, estimate);

  estimate.outgrown = !estimate.is_guess() && floor >= estimate.peak;
  if (estimate.is_trusted()) return;
  estimate.share_ahead = 1;
  if (estimate.outgrown) estimate.peak = estimate.safe = estimate.worst = floor * tuning.outgrowth;
  // A guess fades once the job has levelled off, unless its siblings did so too before they grew
  // on.
  const bool waits = run.busy < tuning.waiting_core_share;
  if (estimate.basis == Basis::kSiblings && on_time && !waits) return;
  // One that is still being read from disk has had no chance to grow.
  if (run.usage.in_io > 0 && run.peak < tuning.too_early_to_tell) return;
  const Seconds grew_for = std::max<Seconds>(run.work - run.still_for, 0s);
  const Seconds life = waits && !run.served
                           ? tuning.waiting_guess_life + grew_for * tuning.waiting_guess_share
                           : tuning.busy_guess_life + run.work * tuning.busy_guess_share;
  const double lateness = run.still_for / life;
  for (Bytes* size : {&estimate.peak, &estimate.safe, &estimate.worst}) {
    *size = floor + (*size - floor) * (1 / (1 + lateness * lateness));
  }
}

// A cache need not show in the command, so a run that is both far smaller and far quicker than
// the last is taken for a hit too.
bool WasCacheHit(const Tuning& tuning, const Job& job) {
  const Attempt& run = *job.attempt;
  const bool cached = job.spec.traits.cached;
  const bool quick = run.work < tuning.longest_cache_hit;
  if (!job.spec.known) return cached && quick && run.peak < tuning.small;
  const JobRecord known = WithThreads(tuning, *job.spec.known, job.threads);
  const bool quicker =
      known.duration > 0s ? run.work < known.duration * tuning.cache_hit_share : quick;
  return (cached || quick) && quicker && run.peak < known.peak / 2;
}

}  // namespace headroom
