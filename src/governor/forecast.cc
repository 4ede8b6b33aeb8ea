#include "governor/forecast.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"

namespace headroom {
namespace {

constexpr double kStepGrowth = 1.06;

bool HasEndInSight(const Job& job) {
  return job.estimate.duration > 0s && (!job.attempt || job.seen().working);
}

}  // namespace

double ShareToPlanOn(const Snapshot& now, const Job& job) {
  const Tuning& tuning = now.tuning;
  const Estimate& estimate = job.estimate;
  if (!now.moves_work || !job.CanMove(now)) {
    return job.spec.traits.is_restartable() ? 1 : SpreadOf(tuning, estimate);
  }
  const double least = estimate.is_guess() ? tuning.guess_share : tuning.known_share;
  return least + (1 - least) * now.disk_load / tuning.busy_disk;
}

template <class Visit>
bool Forecast::Follow(const Job& job, int first_step, const Visit& visit) const {
  const Tuning& tuning = now_.tuning;
  const Estimate& estimate = job.estimate;
  const double share = ShareToPlanOn(now_, job);
  const Bytes most = (job.attempt ? job.size() : Bytes()) +
                     (job.attempt ? job.YetToGrow() : estimate.peak) * std::max(share, 1.0);
  const Bytes taken = job.attempt && job.is_set_aside() && !job.move() ? job.size() : Bytes();
  const double pace = HasEndInSight(job) ? 1s / estimate.duration : 0;
  // Counting on the low parts of a curve relies on pausing the job in time.
  const bool follows_curve =
      pace > 0 && estimate.peak * (4 * pace * tuning.reaction_time.count()) < now_.room.reserve;
  const Bytes peak = estimate.peak * share;
  for (int step = first_step; step < kSteps; ++step) {
    const double place = estimate.place + (times_[step] - times_[first_step]).count() * pace;
    if (place >= 1) break;
    const Bytes size =
        follows_curve && step < kHorizon ? peak * estimate.curve[Curve::SliceAt(place)] : most;
    if (!visit(step, std::min(size, most) - taken)) return false;
  }
  return true;
}

Forecast::Forecast(const Snapshot& now, Bytes free, Seconds beyond) : now_(now) {
  Seconds last_end = 1ms;
  Bytes held;
  for (const Job* job : now.running) {
    if (job->is_set_aside() && job->move() != Action::kBringBack) continue;
    held += job->size();
    if (HasEndInSight(*job)) last_end = std::max(last_end, job->estimate.time_left());
  }
  Seconds length =
      (last_end + beyond) * (kStepGrowth - 1) / (std::pow(kStepGrowth, kHorizon - 1) - 1);
  times_[0] = 0s;
  for (int step = 1; step < kSteps; ++step, length *= kStepGrowth) {
    times_[step] = times_[step - 1] + length;
    if (times_[step - 1] <= last_end) last_end_ = std::min(step, kHorizon);
  }
  times_.back() = Seconds::max();
  free_.fill(free + held);
  for (const Job* job : now.running) {
    if (!job->is_set_aside() || job->move() == Action::kBringBack) Add(*job, 0);
  }
  free_[0] = std::min(free_[0], free);  // Whatever the curves say.
}

void Forecast::Add(const Job& job, int first_step) {
  Follow(job, first_step, [this](int step, Bytes size) {
    free_[step] -= size;
    return true;
  });
}

bool Forecast::FitsFrom(const Job& job, int first_step) const {
  return Follow(job, first_step, [this](int step, Bytes size) { return size <= free_[step]; });
}

void Forecast::OutliveLargest(Bytes wanted) {
  std::vector<Bytes> sizes;
  for (const Job* job : now_.running) {
    if (!HasEndInSight(*job)) sizes.push_back(job->size() + job->YetToGrow());
  }
  std::ranges::sort(sizes);
  for (; !sizes.empty() && free_.back() < wanted; sizes.pop_back()) free_.back() += sizes.back();
}

Seconds Forecast::Reserve(const Job& job, Seconds latest) {
  // Once its moment has come, it has first call on what is really free, and not only on the plan.
  int step = latest > 0s ? 1 : 0;
  while (step < last_end_ && times_[step + 1] <= latest && !FitsFrom(job, step)) ++step;
  // If it waits for a job with no end in sight, no moment can be named. If it is too large to fit
  // at all, it runs once the others have ended.
  const bool in_sight =
      FitsFrom(job, step) || std::ranges::all_of(now_.running, [](const Job* other) {
        return HasEndInSight(*other) || !other->seen().working;
      });
  const bool is_promised = times_[step + 1] > latest;
  if (!in_sight && !is_promised) OutliveLargest(job.estimate.peak);
  Add(job, in_sight || is_promised ? step : kHorizon + 1);
  return in_sight ? std::min(times_[step], latest) : latest;
}

}  // namespace headroom
