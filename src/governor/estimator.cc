#include "governor/estimator.h"

#include <algorithm>
#include <iterator>

namespace headroom {
namespace {

// How much more a job is expected to take once it has outgrown all that we know of.
constexpr double kOutgrowth = 1.25;
// How much longer an unfinished sibling is taken to run.
constexpr double kUnfinishedStretch = 1.5;

// A job's peak varies a little from run to run.
constexpr double kLearnedAllowance = 1.02;
// Compilers average 0.5 to 0.75 of their peak.
constexpr double kUsualMeanShare = 0.7;
constexpr Bytes kTooEarlyToTell = 16_MiB;
constexpr int kEnoughSiblings = 9;
constexpr int kFurthestSibling = 48;

Bytes PriorFor(const CommandTraits& traits) {
  if (traits.venue == Venue::kRemote) return 48_MiB;
  if (traits.nvcc) return 640_MiB;
  if (traits.role == Role::kLink) return traits.lto ? 1_GiB : 400_MiB;
  return traits.role == Role::kCompile ? 320_MiB : 48_MiB;
}

// Whether it has done nothing but wait since it last grew, as a client of another machine does.
bool HasSettled(const Attempt& attempt) {
  return attempt.busy < 0.25 && !attempt.usage.in_io &&
         std::min(attempt.still_for, attempt.idle_for) > 50ms + attempt.work / 2;
}

}  // namespace

Footprint WithThreads(const Footprint& seen, int threads) {
  // Measured on nvcc: a further thread adds 0.7 of the memory, and serial phases limit the gain.
  const auto ratio = [&](double each) {
    return (1 + each * (threads - 1)) / (1 + each * (seen.threads - 1));
  };
  return {.peak = seen.peak * ratio(0.7),
          .duration = seen.duration / ratio(0.4),
          .mean_share = seen.mean_share,
          .threads = threads};
}

void Estimator::NoteFinished(EdgeId edge, const JobFacts& facts, const Footprint& seen) {
  Kind& kind = kinds_[facts.traits.kind];
  const Sample& sample = kind.samples[edge] = {.seen = WithThreads(seen, 1), .complete = true};
  kind.largest_finished = std::max(kind.largest_finished, sample.seen.peak);
}

void Estimator::NoteUnfinished(const Attempt& attempt) {
  if (attempt.usage.hosts_ninja) return;
  Kind& kind = kinds_[attempt.facts->traits.kind];
  if (!attempt.paused) kind.cores += (std::min(attempt.busy, 1.0) - kind.cores) / 4;
  const Footprint seen = WithThreads(attempt.footprint(), 1);
  Sample& sample = kind.samples[attempt.edge];
  if (seen.peak >= sample.seen.peak) sample = {.seen = seen, .complete = HasSettled(attempt)};
}

Estimate Estimator::ForWaiting(EdgeId edge, const JobFacts& facts, int threads,
                               Bytes capacity) const {
  return Above(WithThreads(facts.at_least.value_or(Footprint{}), threads), edge, facts, capacity);
}

Estimate Estimator::ForRunning(const Attempt& attempt, Bytes capacity) const {
  const JobFacts& facts = *attempt.facts;
  Footprint floor = WithThreads(facts.at_least.value_or(Footprint{}), attempt.threads);
  floor.peak = std::max(floor.peak, attempt.peak);
  Estimate estimate = Above(floor, attempt.edge, facts, capacity);

  estimate.outgrown = !estimate.is_guess() && floor.peak >= estimate.peak;
  if (estimate.is_trusted()) return estimate;
  if (estimate.outgrown) estimate.peak = estimate.worst = floor.peak * kOutgrowth;
  // One that is still being read from disk has had no chance to grow.
  if (attempt.usage.in_io && attempt.peak < kTooEarlyToTell) return estimate;
  // A guess fades once the job stops growing: soon if it only waits, slowly if it computes.
  const Seconds patience = attempt.busy < 0.25 && facts.traits.venue != Venue::kLocalServer
                               ? 30ms + attempt.work / 8
                               : 500ms + attempt.work / 3;
  const double lateness = attempt.still_for / patience;
  const double belief = 1 / (1 + lateness * lateness);
  estimate.peak = floor.peak + (estimate.peak - floor.peak) * belief;
  estimate.worst = floor.peak + (estimate.worst - floor.peak) * belief;
  return estimate;
}

Estimate Estimator::Above(Footprint floor, EdgeId edge, const JobFacts& facts,
                          Bytes capacity) const {
  const auto kind = kinds_.find(facts.traits.kind);
  const double cores = (kind == kinds_.end() ? 1 : kind->second.cores) * floor.threads;
  // What a server does can be neither paused nor taken back. So its jobs are given no length, which
  // keeps the forecast from overbooking them, and a guess for them is a high one.
  const bool served = facts.traits.venue == Venue::kLocalServer;
  if (facts.declared > Bytes()) {
    const Bytes peak = std::max(facts.declared, floor.peak);
    return {.peak = peak, .worst = peak, .cores = cores, .basis = Basis::kDeclared};
  }
  if (facts.learned) {
    const Footprint learned = WithThreads(*facts.learned, floor.threads);
    if (floor.peak <= learned.peak * 1.1 + 4_MiB) {
      const Bytes peak = std::max(learned.peak, floor.peak) * kLearnedAllowance;
      return {.peak = peak,
              .worst = peak,
              .duration = served ? 0s : learned.duration,
              .mean_share = learned.mean_share > 0 ? learned.mean_share : kUsualMeanShare,
              .cores = cores,
              .basis = Basis::kLearned};
    }
  }

  const Bytes one_thread_floor = WithThreads(floor, 1).peak;
  siblings_.clear();
  Bytes prior = std::min(PriorFor(facts.traits), std::max(capacity / 3, 1_MiB));
  if (kind != kinds_.end()) {
    CollectSiblings(kind->second, edge, one_thread_floor);
    // The prior is for when this build has shown nothing better.
    const Bytes largest = kind->second.largest_finished;
    if (largest > Bytes()) prior = std::min(prior, std::max(largest, one_thread_floor));
  }
  Estimate guess = FromSiblings(prior, one_thread_floor * kOutgrowth);

  const Footprint scaled =
      WithThreads({.peak = guess.peak, .duration = guess.duration}, floor.threads);
  guess.worst = WithThreads({.peak = guess.worst}, floor.threads).peak;
  guess.peak = served ? guess.worst * 0.6 : scaled.peak;
  guess.duration = served ? 0s : scaled.duration;
  guess.cores = cores;
  return guess;
}

// Gathers the nearest siblings that got past `floor`, since the job is known not to be like the
// rest.
void Estimator::CollectSiblings(const Kind& kind, EdgeId edge, Bytes floor) const {
  const auto& samples = kind.samples;
  auto before = std::make_reverse_iterator(samples.lower_bound(edge));
  auto after = samples.upper_bound(edge);
  int complete = 0;
  for (int visited = 0; visited < kFurthestSibling && complete < kEnoughSiblings; ++visited) {
    const bool more_before = before != samples.rend();
    if (!more_before && after == samples.end()) break;
    const bool look_back =
        after == samples.end() ||
        (more_before && Index(edge) - Index(before->first) <= Index(after->first) - Index(edge));
    const Sample& sample = look_back ? (before++)->second : (after++)->second;
    if (sample.seen.peak < (sample.complete ? floor : std::max(floor, kTooEarlyToTell))) continue;
    siblings_.push_back(sample);
    complete += sample.complete ? 1 : 0;
  }
}

// The median by Kaplan and Meier's method. Small jobs finish first, so a median of finished ones
// would be too low; an unfinished one passes its weight on to those that are larger.
Estimate Estimator::FromSiblings(Bytes prior, Bytes least) const {
  std::sort(siblings_.begin(), siblings_.end(),
            [](const Sample& a, const Sample& b) { return a.seen.peak < b.seen.peak; });
  Bytes peaks;
  Seconds durations{};
  double shares = 0;
  for (const Sample& sample : siblings_) {
    peaks += sample.seen.peak;
    durations += sample.seen.duration * (sample.complete ? 1 : kUnfinishedStretch);
    shares += sample.seen.mean_share > 0 ? sample.seen.mean_share : kUsualMeanShare;
  }
  // Among siblings, time goes with size.
  const auto like_siblings = [&](Bytes peak, Bytes worst, Basis basis) {
    return Estimate{.peak = peak,
                    .worst = worst,
                    .duration = durations * (peak / std::max(peaks, 1_KiB)),
                    .mean_share = shares / static_cast<double>(siblings_.size()),
                    .basis = basis};
  };

  const Bytes largest = siblings_.empty() ? Bytes() : siblings_.back().seen.peak;
  double surviving = 1;
  auto remaining = static_cast<double>(siblings_.size());
  for (const Sample& sample : siblings_) {
    if (sample.complete) surviving *= 1 - 1 / remaining;
    remaining -= 1;
    if (surviving < 0.5) {
      return like_siblings(sample.seen.peak * kLearnedAllowance, largest * 2, Basis::kSiblings);
    }
  }
  const Bytes peak = std::max({prior, least, largest});
  if (largest < prior) return {.peak = peak, .worst = peak * 4};
  return like_siblings(peak, peak * 4, Basis::kPrior);
}

}  // namespace headroom
