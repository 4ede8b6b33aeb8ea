#include "governor/pace.h"

#include <algorithm>

namespace headroom {

Seconds TimeToNextSample(const Snapshot& now, const Admission& admission, Seconds quiet_for,
                         bool has_alarm) {
  const Tuning& tuning = now.tuning;
  const auto paused = std::ranges::count_if(now.running, &Job::paused);
  const auto count = static_cast<double>(std::ssize(now.running) - paused);
  Seconds youngest = quiet_for;
  Bytes growth;
  for (const Job* job : now.running) {
    if (job->paused()) continue;
    youngest = std::min(youngest, job->seen().work);
    growth += job->seen().growth * now.speed;
  }
  // All instances together sample no more often than one would, and seldom once all jobs are old.
  const Seconds cheap =
      tuning.usual_sample + tuning.sample_per_job * (count + 2 * now.others.working);
  Seconds time = std::min(std::max(cheap, youngest * tuning.stale_share), tuning.slowest_sample);
  const auto at_most = [&time](Seconds other) { time = std::min(time, other); };

  for (const Job* job : now.running) {
    if (job->ending() || job->move()) at_most(2 * tuning.fastest_sample);
  }
  // The alarm stops jobs only at the real limit. Under a budget, or where nothing can be parked,
  // they are paused long before that.
  const bool is_budgeted = now.room.margin < now.room.Until(Pressure::kFull);
  if ((!has_alarm || !now.moves_work || is_budgeted) && !now.running.empty()) {
    const double sprinters = std::min(static_cast<double>(now.running.size()), now.cores);
    growth += tuning.sprint_per_core * std::clamp(sprinters, 1.0, tuning.sprinting_cores);
    at_most(0.5s * (now.room.margin / growth));
  }
  // A build tool soon replaces a part that has ended, and the new one is best held while tiny.
  if (paused > 0) at_most(3 * quiet_for);
  if (admission.hold() != Hold::kNone && !now.running.empty()) {
    // What a young job turns out to be decides whether the waiting ones can start.
    at_most(now.running.back()->seen().work / 2);
  } else if (admission.hold() != Hold::kNone) {
    time = admission.WaitsForOthers() ? tuning.slowest_sample : tuning.usual_sample;
  }
  // Reading a job takes about a fiftieth of the shortest time between samples.
  return std::max(time, tuning.fastest_sample * (1 + count / 50));
}

Alarm AlarmFor(const Snapshot& now, const Supply& supply) {
  const Tuning& tuning = now.tuning;
  const Room& room = now.room;
  if (now.running.empty()) return {};
  Alarm alarm{.sample_at_growth = std::max({room.margin / 4, room.At(Pressure::kLast), 1_MiB}),
              .stop_at_growth = room.Until(Pressure::kCritical),
              .sprint = tuning.sprint_per_core * std::clamp(now.cores, 2.0, tuning.sprinting_cores),
              .crowd = 1 / now.speed};
  // A verdict must know that memory was low, since earlyoom may strike soon after.
  const Bytes until_low = std::max(room.headroom - room.limit * tuning.low_share, 1_MiB);
  if (!room.is_low) alarm.sample_at_growth = std::min(alarm.sample_at_growth, until_low);
  bool has_build = false;
  bool has_work = false;
  for (const Job* job : now.running) {
    alarm.sample_at_ends |= job->paused();
    has_work |= job->seen().working || job->paused();
    has_build |= job->is_divided() || job->spec.traits.role == Role::kNestedBuild;
    if (!job->paused() && job->spec.handling != Handling::kHandsOff) {
      alarm.stoppable.push_back(job->id);
    }
  }
  // The growth is then another instance's, which watches it.
  if (!has_work && now.others.working > 0) alarm.sample_at_growth = Bytes::Unlimited();
  if (!has_build) return alarm;

  // Any other job can be run again after a kill, but a build's processes cannot.
  alarm.sprint = alarm.sprint * tuning.huge_page_speed;
  const Bytes fuse = tuning.fuse_per_core * std::clamp(now.cores, 2.0, 16.0);
  if (supply.may_hide_limit && !room.group_kill &&
      (supply.fuse > Bytes() || room.headroom > fuse * 2)) {
    alarm.fuse = fuse;
  }
  return alarm;
}

}  // namespace headroom
