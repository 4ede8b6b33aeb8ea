#include "governor/estimates.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace headroom {
namespace {

// How many times the usual a job's time is, going by its source. Even an empty source costs
// something. Its peak does not go with the source: headers and templates decide that.
double BySource(const Tuning& tuning, const JobSpec& spec) {
  if (spec.source_size <= Bytes()) return 1;
  return std::pow((spec.source_size + 2_KiB) / 16_KiB, tuning.time_by_source);
}

Bytes Floor(const Tuning& tuning, const Job& job) {
  return WithThreads(tuning, job.plan.at_least, job.threads).peak;
}

Estimate EstimateAbove(const Snapshot& now, const Job& job, Bytes floor) {
  const Tuning& tuning = now.tuning;
  const double cores = job.kind->cores() * job.threads;
  const auto holds = [&](Bytes peak) {
    return floor <= peak * (1 + tuning.tolerance) + tuning.trifle;
  };
  if (job.spec.declared > Bytes() && (floor < job.spec.declared || !job.attempt)) {
    return {.peak = std::max(job.spec.declared, floor), .cores = cores, .basis = Basis::kDeclared};
  }
  if (job.learned() != nullptr) {
    const JobRecord learned = WithThreads(tuning, *job.learned(), job.threads);
    if (const Bytes highest = learned.peak * (1 + learned.spread); holds(highest)) {
      return {std::max(highest, floor) * tuning.learned_allowance, learned.duration,
              CurveOf(learned), cores, Basis::kLearned};
    }
  }
  return job.kind->Guess(now, job, floor);
}

// The clock says how far along its curve a job is. But the machine may be faster or slower than
// last time, and the job cannot be past a rise that it has not made, nor short of one that it has.
double PlaceOnCurve(const Tuning& tuning, const Reading& seen, const Estimate& estimate) {
  const Curve& curve = estimate.curve;
  const double reached = seen.peak / std::max(estimate.peak, 1_KiB) * curve.HighestFrom(0);
  const double by_clock = seen.work / estimate.duration;
  const double place = std::clamp(by_clock, curve.Passes(reached - tuning.tolerance),
                                  curve.Passes(reached + tuning.tolerance));
  // A job that is overdue is not about to end just because it is overdue.
  return std::min(place, std::clamp(1 / std::max(by_clock, 1.0), 0.8, 0.98));
}

// How much of the growth that a guess promises is still believed. A guess fades once the job has
// levelled off: soon if it only waits, and slowly if it computes.
double Belief(const Tuning& tuning, const Job& job) {
  const Reading& seen = job.seen();
  const bool waits = seen.OnlyWaits(tuning);
  // Its siblings may have levelled off too, before they grew on.
  const bool is_on_time =
      job.estimate.basis == Basis::kSiblings && seen.work < job.estimate.duration && !waits;
  const bool is_loading = seen.usage.in_io > 0 && seen.peak < tuning.noticeable;
  if (is_on_time || is_loading) return 1;
  const Seconds grew_for = std::max<Seconds>(seen.work - seen.still_for, 0s);
  const Seconds life = waits && !seen.served ? tuning.reaction_time + grew_for / 8
                                             : tuning.brief / 2 + seen.work / 3;
  return 1 / (1 + std::pow(seen.still_for / life, 2));
}

}  // namespace

void Kind::NoteFinished(const Tuning& tuning, const Job& job, const JobRecord& seen) {
  const JobRecord one = WithThreads(tuning, seen, 1);
  siblings_[job.id] = {one.peak, one.duration / BySource(tuning, job.spec), /*complete=*/true};
  largest_finished_ = std::max(largest_finished_, one.peak);
  const double weight = seen.peak / 1_MiB * seen.duration.count();
  if (weight <= 0) return;
  weight_ += weight;
  const Curve curve = CurveOf(seen);
  Curve::Shares mean;
  for (int i = 0; i < Curve::kSlices; ++i) {
    mean[i] = (weighed_curves_[i] += curve[i] * weight) / weight_;
  }
  curve_ = Curve(mean);
}

void Kind::NoteUnfinished(const Tuning& tuning, const Job& job) {
  const Reading& seen = job.seen();
  if (seen.usage.hosts_ninja || !seen.usage.alive) return;
  // Dozens of parts may be held at first sight, and would crowd out siblings that tell something.
  if (job.host != nullptr && job.paused() && seen.peak < tuning.noticeable) return;
  if (!job.paused()) cores_ += (std::min(seen.busy, 1.0) - cores_) / 4;
  // A job that has only waited since it last grew, as a farm's client does, has shown its size.
  const bool has_settled =
      seen.OnlyWaits(tuning) && seen.usage.in_io == 0 &&
      std::min(seen.still_for, seen.idle_for) > tuning.reaction_time + seen.work / 2;
  const JobRecord one =
      WithThreads(tuning, {.peak = seen.peak, .duration = seen.work, .threads = job.threads}, 1);
  if (Sibling& sibling = siblings_[job.id]; one.peak >= sibling.peak) {
    sibling = {one.peak, one.duration / BySource(tuning, job.spec), has_settled};
  }
}

void Kind::NoteNarrowed(const Job& job) {
  most_threads_ = std::min(most_threads_, job.plan.most_threads);
  runs_nvcc_ |= job.clues().ran_nvcc;
  // A compiler's command says how many threads its siblings use, but a script's does not.
  if (!job.restartable()) threads_seen_ = std::max(threads_seen_, job.plan.threads_seen);
}

void Kind::KeepLatest(size_t count) {
  while (siblings_.size() > count) siblings_.erase(siblings_.begin());
}

// Only those that got past `floor` count, since the job is known not to be like the rest.
std::vector<Kind::Sibling> Kind::Nearest(const Tuning& tuning, JobId job, Bytes floor) const {
  auto before = std::make_reverse_iterator(siblings_.lower_bound(job));
  auto after = siblings_.upper_bound(job);
  std::vector<Sibling> nearest;
  int complete = 0;
  for (int seen = 0; seen < 5 * tuning.enough_siblings && complete < tuning.enough_siblings;
       ++seen) {
    const bool more_before = before != siblings_.rend();
    if (!more_before && after == siblings_.end()) break;
    const bool look_back =
        after == siblings_.end() ||
        (more_before && Index(job) - Index(before->first) <= Index(after->first) - Index(job));
    const Sibling& sibling = look_back ? (before++)->second : (after++)->second;
    if (sibling.peak < (sibling.complete ? floor : std::max(floor, tuning.noticeable))) continue;
    nearest.push_back(sibling);
    complete += sibling.complete ? 1 : 0;
  }
  return nearest;
}

// The siblings' median, by Kaplan and Meier's method. Small jobs finish first, so a median of the
// finished ones would be too low; an unfinished one passes its weight on to those that are larger.
Estimate Kind::Guess(const Snapshot& now, const Job& job, Bytes floor) const {
  const Tuning& tuning = now.tuning;
  const JobRecord unit = WithThreads(tuning, {.peak = 1_GiB, .duration = 1s}, job.threads);
  const Bytes least = floor * (1_GiB / unit.peak);
  std::vector<Sibling> siblings = Nearest(tuning, job.id, least);
  std::ranges::sort(siblings, {}, &Sibling::peak);

  Bytes peaks;
  Seconds durations{};
  std::optional<Bytes> median;
  double surviving = 1;
  auto remaining = static_cast<double>(siblings.size());
  for (const Sibling& sibling : siblings) {
    peaks += sibling.peak;
    durations += sibling.duration;
    if (sibling.complete) surviving *= 1 - 1 / remaining;
    remaining -= 1;
    if (surviving < 0.5 && !median) median = sibling.peak * tuning.learned_allowance;
  }

  Bytes first_guess = std::min(job.spec.traits.first_guess,
                               std::max(now.room.capacity * tuning.largest_guess_share, 1_MiB));
  if (largest_finished_ > Bytes()) first_guess = std::min(first_guess, largest_finished_);
  const Bytes largest = siblings.empty() ? Bytes() : siblings.back().peak;
  const Bytes peak =
      median.value_or(std::max(first_guess, std::max(least, largest) * tuning.outgrowth));
  // Among siblings, time goes with size.
  const bool is_timed = median || largest >= first_guess;
  const Seconds duration = is_timed ? durations * (peak / std::max(peaks, 1_KiB)) : 0s;
  return {peak * (unit.peak / 1_GiB), duration * unit.duration.count() * BySource(tuning, job.spec),
          curve_, cores_ * job.threads, median ? Basis::kSiblings : Basis::kFirstGuess};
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

double SpreadOf(const Tuning& tuning, const Estimate& estimate) {
  if (!estimate.is_guess()) return 1;
  return tuning.guess_spread * (estimate.basis == Basis::kFirstGuess ? tuning.guess_spread : 1);
}

Bytes YetToGrowAtWorst(const Tuning& tuning, const Job& job) {
  // As a guess fades, so does its worst case.
  const Bytes expected = job.YetToGrow();
  const double belief = expected / std::max(job.estimate.peak - job.size(), expected + 1_KiB);
  return expected + job.estimate.peak * ((SpreadOf(tuning, job.estimate) - 1) * belief);
}

Seconds LikelyDuration(const Tuning& tuning, const JobSpec& spec) {
  if (spec.known && spec.known->duration > 0s) return spec.known->duration;
  const Bytes size = spec.declared > Bytes() ? spec.declared
                     : spec.known            ? spec.known->peak
                                             : spec.traits.first_guess;
  return 1s * (size / tuning.size_per_second) * BySource(tuning, spec);
}

int ThreadsAsked(const Snapshot& now, const Job& job) {
  const int asked = job.spec.traits.Threads(static_cast<int>(std::ceil(now.cores)));
  // For any tool but nvcc, a count of threads is stored only if the job had to be held to it.
  const bool was_narrowed = job.spec.known && !job.spec.traits.nvcc && asked == 1;
  return std::max({asked, job.plan.threads_seen, job.kind->threads_seen(),
                   was_narrowed ? 2 * job.spec.known->threads : 1});
}

void EstimateWaiting(const Snapshot& now, Job& job, int most_threads) {
  job.threads = std::min(
      {ThreadsAsked(now, job), most_threads, job.kind->most_threads(), job.plan.most_threads});
  for (;; --job.threads) {
    job.estimate = EstimateAbove(now, job, Floor(now.tuning, job));
    // A size that was measured with fewer threads says little of what more will take.
    const bool is_unsure = job.learned() != nullptr && job.learned()->threads < job.threads;
    const bool fits = job.estimate.peak * (is_unsure ? 1.5 : 1) <= now.room.capacity;
    if (job.threads == 1 || fits || job.estimate.basis == Basis::kDeclared) return;
  }
}

void EstimateRunning(const Snapshot& now, Job& job) {
  const Tuning& tuning = now.tuning;
  const Reading& seen = job.seen();
  Estimate& estimate = job.estimate;
  const Bytes floor = std::max(Floor(tuning, job), seen.peak);
  if (floor >= estimate.peak || seen.work >= estimate.renew_at) {
    estimate = EstimateAbove(now, job, floor);
    estimate.renew_at = seen.work * (1 + tuning.stale_share);
  }
  const bool is_timed = estimate.duration > 0s;
  if (is_timed) estimate.place = PlaceOnCurve(tuning, seen, estimate);
  if (estimate.is_guess()) {
    estimate.ahead = floor + (estimate.peak - floor) * Belief(tuning, job);
  } else if (is_timed) {
    const double last_slice = std::max(estimate.place - 1.0 / Curve::kSlices, 0.0);
    estimate.ahead = estimate.peak * estimate.curve.HighestFrom(last_slice);
  }
}

}  // namespace headroom
