// While memory is plentiful the most urgent job starts, and nothing else is weighed. Otherwise no
// more jobs run than keep the cores busy, and each must fit.
//
// A compiler reaches its peak late, so jobs whose peaks do not fit together can still overlap, as
// long as one ends before the other has grown. The running jobs' curves are therefore added up to a
// forecast of the free memory, and a job is admitted if its own curve fits into that. If the most
// urgent job does not fit, room is kept for it from the first moment at which it would, and smaller
// jobs may fill the gap. The forecast can be wrong; relief.cc then pauses and parks.
#include "governor/admission.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"
#include "governor/forecast.h"

namespace headroom {
namespace {

bool HasOwnWork(const Snapshot& now) {
  return std::ranges::any_of(now.running, [](const Job* job) { return job->seen().working; });
}

bool FitsPool(const Snapshot& now, const Job& job) {
  const uint32_t pool = Index(job.spec.pool);
  if (pool >= now.pools.size() || now.pools[pool] == Quota{}) return true;
  std::optional<Bytes> weight;
  for (const Job* other : now.running) {
    if (other->spec.pool != job.spec.pool) continue;
    weight = weight.value_or(Bytes()) + std::max(other->estimate.ahead, other->seen().peak);
  }
  return !weight || *weight + job.estimate.peak <= now.pools[pool].Of(now.room.capacity);
}

// How many such jobs would run at once, if memory allowed.
double PlacesFor(const Snapshot& now, const Job& job) {
  return std::min<double>(now.max_jobs, now.cores / std::min(job.estimate.cores, 1.0));
}

}  // namespace

Bytes FreeAtWorst(const Snapshot& now) {
  Bytes left = now.room.free - now.others.yet_to_grow;
  for (const Job* job : now.running) left -= YetToGrowAtWorst(now.tuning, *job);
  return left;
}

bool StrangersAreInTheWay(const Snapshot& now, const Job& job) {
  const Bytes reached = WithThreads(now.tuning, job.plan.at_least, job.threads).peak;
  return job.plan.awaits_strangers && now.room.IsCrowdedBy(now.room.strangers) &&
         now.room.Until(Pressure::kPressed) < reached * (1 + now.tuning.tolerance);
}

std::vector<Job*> Admission::Candidates(Job& clients_first) {
  std::vector<Job*> candidates = {&clients_first};
  if (now_.max_jobs > 1) {
    candidates = queue_.Heads(now_);
  } else {
    EstimateWaiting(now_, clients_first);
  }
  const auto is_held = [this](const Job* job) { return !FitsPool(now_, *job); };
  if (!std::ranges::all_of(candidates, is_held)) std::erase_if(candidates, is_held);
  return candidates;
}

const Job* Admission::ChooseFreely(Job& clients_first) {
  if (now_.running.size() >= most_running_) return nullptr;
  const Job& job = *Candidates(clients_first).front();
  if (!IsPlentifulFor(job) || !FitsPool(now_, job)) return nullptr;
  StopWaiting();
  return chosen_ = &job;
}

const Job* Admission::Choose(Job& clients_first) {
  if (now_.running.size() >= most_running_) {
    StopWaiting();
    return nullptr;
  }
  const auto [hold, job] = Weigh(Candidates(clients_first));
  hold_ = hold;
  chosen_ = job;
  if (hold == Hold::kNone || hold == Hold::kPool) {
    waiting_since_.reset();
  } else if (!waiting_since_) {
    waiting_since_ = now_.time;
  }
  if (hold == Hold::kNone) return job;
  // To ask again at each sample would cost more than the answers are worth.
  Seconds shortest = now_.running.empty() ? 0s : job->estimate.duration;
  for (const Job* other : now_.running) shortest = std::min(shortest, other->estimate.duration);
  hold_until_ = now_.time + shortest * (now_.tuning.stale_share / 3);
  return nullptr;
}

Admission::Choice Admission::Weigh(std::vector<Job*> candidates) {
  Job* const head = candidates.front();
  head_start_ = head->plan.alone ? 0s : queue_.UrgencyOf(*head);
  if (!FitsPool(now_, *head)) return {Hold::kPool, head};
  if (IsPlentifulFor(*head)) return {Hold::kNone, head};
  if (CoresAreBusy()) return {Hold::kCores, head};

  // One thread each packs memory best, as long as there are jobs enough to fill the cores.
  const int theirs = now_.others.working + (now_.others.waiting_since ? 1 : 0);
  const auto jobs =
      static_cast<double>(queue_.size() + now_.running.size()) + (now_.is_contested() ? theirs : 0);
  const int most_threads = std::max(static_cast<int>(2 * now_.cores / jobs), 1);
  for (Job* job : candidates) {
    if (job->threads > most_threads) EstimateWaiting(now_, *job, most_threads);
  }

  // With nothing at work one job starts, whatever its size, or the build would never end.
  if (!HasOwnWork(now_) && now_.others.working == 0) {
    if (ShouldOutwait(*head) || std::ranges::any_of(now_.running, &Job::ending)) {
      return {Hold::kMemory, head};
    }
    return {OthersGoFirst() ? Hold::kOthers : Hold::kNone, head};
  }
  const bool needs_others_gone =
      now_.is_contested() || head->estimate.peak > now_.room.capacity * now_.tuning.contested_share;
  if (MustKeepClear() || (head->plan.alone && (HasOwnWork(now_) || needs_others_gone))) {
    return {Hold::kAlone, head};
  }
  std::stable_partition(candidates.begin(), candidates.end(),
                        [this](const Job* job) { return !CanWait(*job); });
  return Fit(candidates);
}

Admission::Choice Admission::Fit(std::span<Job* const> candidates) {
  Job* const head = candidates.front();
  // What has begun comes first, unless it only waits for the disk. And freed memory is believed
  // only when it is seen.
  const bool disk_is_busy = std::ranges::any_of(
      now_.running, [](const Job* job) { return job->move() == Action::kBringBack; });
  const auto is_held = [disk_is_busy](const Job* job) {
    return job->ending() || (job->paused() && !(disk_is_busy && job->is_parked()));
  };
  if (now_.room.thrashing || std::ranges::any_of(now_.running, is_held)) {
    return {Hold::kMemory, head};
  }
  Forecast forecast(now_, now_.room.free - now_.others.yet_to_grow - KeptForOthers(),
                    head->estimate.duration);
  const auto may_start = [&](const Job* job) {
    return (job == head || !job->plan.alone) && forecast.Fits(*job) && !WouldKeepStep(*job);
  };
  if (may_start(head)) return {Hold::kNone, head};
  const Seconds latest = promised_ == head ? promised_for_ - now_.time : Seconds::max();
  promised_ = head;
  promised_for_ = now_.time + forecast.Reserve(*head, latest);
  const auto filler = std::find_if(candidates.begin() + 1, candidates.end(), may_start);
  return filler == candidates.end() ? Choice{Hold::kMemory, head} : Choice{Hold::kNone, *filler};
}

bool Admission::IsPlentifulFor(const Job& job) const {
  if (job.plan.alone || MustKeepClear()) return false;
  Bytes ours;
  for (const Job* other : now_.running) ours += other->size() + other->YetToGrow();
  // An instance that holds enough to make others wait must also wait for them.
  if (now_.others.waiting_since && ours > now_.room.capacity * now_.tuning.contested_share) {
    return false;
  }
  // Compilers beyond the cores gain nothing, and are the first to be parked if the guess was low.
  // So they start only if the whole wave that -j allows would fit.
  Bytes wanted = job.estimate.peak * SpreadOf(now_.tuning, job.estimate);
  if (job.spec.traits.role == Role::kCompile && job.spec.traits.venue == Venue::kOwnTree &&
      now_.max_jobs > 1) {
    wanted =
        std::max(wanted, queue_.Largest(now_.max_jobs - static_cast<int>(now_.running.size())));
  }
  return wanted + KeptForOthers() <= FreeAtWorst(now_);
}

// Instances take turns as the jobs of one build would, most urgent first. Waiting adds to urgency,
// so that none starves.
bool Admission::OthersGoFirst() const {
  return now_.others.waiting_since &&
         *now_.others.waiting_since < waiting_since_.value_or(now_.time) - head_start_;
}

bool Admission::CoresAreBusy() const {
  // Instances that wait for each other share the cores, and the next that is free goes by turn.
  const Claim& others = now_.others;
  const bool shared = others.working > 0 && (now_.is_contested() || others.waiting_since);
  double busy = shared ? others.busy + (OthersGoFirst() ? 1 : 0) : 0;
  for (const Job* job : now_.running) {
    if (!job->paused()) busy += job->seen().busy;
  }
  return (shared || HasOwnWork(now_)) && busy + 0.5 > std::max(now_.cores, 1.0);
}

bool Admission::MustKeepClear() const {
  const bool for_others = now_.others.running_alone || (now_.others.wants_alone && OthersGoFirst());
  return (for_others && now_.is_contested()) ||
         std::ranges::any_of(now_.running,
                             [](const Job* job) { return job->plan.alone && job->seen().working; });
}

// With nothing at work, whether waiting may yet make room for the job.
bool Admission::ShouldOutwait(const Job& job) const {
  const Tuning& tuning = now_.tuning;
  const Seconds waited = now_.time - waiting_since_.value_or(now_.time);
  if (StrangersAreInTheWay(now_, job) && now_.room.strangers_still_for < tuning.stranger_patience &&
      waited < tuning.stranger_patience * tuning.most_deaths) {
    return true;
  }
  // An idle job may be a server that never ends, but one that holds memory which is needed gets
  // longer to prove that it is not.
  Bytes held;
  bool is_needed = job.plan.deaths > 0 || job.estimate.peak > now_.room.free;
  for (const Job* idle : now_.running) {
    if (!idle->seen().usage.hosts_ninja && idle->seen().still_for < tuning.stranger_patience) {
      held += idle->size();
      is_needed |= idle->plan.alone;
    }
  }
  return is_needed && held > std::min(now_.room.At(Pressure::kCritical), tuning.noticeable);
}

// Large jobs that run together leave no room for the small ones that would fill the cores. So they
// are spread over the time that the known work will take anyway.
bool Admission::CanWait(const Job& job) const {
  const double places = PlacesFor(now_, job);
  const Bytes peak = job.estimate.peak;
  const bool is_large = peak * places >= now_.room.capacity;
  if (!is_large || job.plan.alone || job.learned() == nullptr) return false;
  const Seconds slack = queue_.known_work() / places - queue_.UrgencyOf(job);
  const Seconds gap = slack / queue_.CountAbove(peak / 2);
  return std::ranges::any_of(now_.running, [&](const Job* other) {
    return other->seen().work < gap && other->estimate.peak > peak / 2;
  });
}

// Like jobs that start together peak together, wave after wave. Spaced out, more of them fit.
bool Admission::WouldKeepStep(const Job& job) const {
  const Estimate& estimate = job.estimate;
  const double places_left = PlacesFor(now_, job) - static_cast<double>(now_.running.size());
  Bytes wave = estimate.peak * std::min(places_left, static_cast<double>(queue_.CountLike(job)));
  for (const Job* other : now_.running) wave += other->estimate.peak;
  if (wave <= now_.room.capacity) return false;
  const double share = estimate.peak * estimate.curve.Mean() * ShareToPlanOn(now_, job) /
                       std::max(now_.room.capacity, 1_MiB);
  const Seconds gap = estimate.duration * share * now_.tuning.stagger;
  return std::ranges::any_of(now_.running, [&](const Job* other) {
    return other->seen().work < gap && other->seen().working &&
           other->estimate.peak > estimate.peak / 2 &&
           std::abs(other->estimate.duration / estimate.duration - 1) < now_.tuning.tolerance;
  });
}

void Admission::Started(const Job& job) {
  queue_.Remove(job);
  if (promised_ == &job) promised_ = nullptr;
  if (chosen_ == &job) StopWaiting();
}

void Admission::StopWaiting() {
  hold_ = Hold::kNone;
  chosen_ = nullptr;
  waiting_since_.reset();
}

void Admission::HalveWidth(Seconds started, Seconds ended) {
  // Jobs that were already running when it was last halved fell to the same shortage.
  if (started < most_running_set_at_) return;
  most_running_ = std::max<size_t>(std::min(most_running_, now_.running.size() + 1) / 2, 1);
  most_running_set_at_ = ended;
}

bool Admission::MayAdmitNow() const {
  if (hold_ == Hold::kNone || now_.time < hold_until_) return false;
  return hold_ != Hold::kCores || !CoresAreBusy() || IsPlentifulFor(*chosen_);
}

bool Admission::WaitsForOthers() const {
  return OthersGoFirst() || (hold_ == Hold::kCores && CoresAreBusy());
}

void Admission::AddTo(Claim& claim) const {
  if (waiting_since_) {
    claim.waiting_since = *waiting_since_ - head_start_;
    claim.waiting_size = chosen_->estimate.peak;
    claim.wants_alone = chosen_->plan.alone;
  } else if (chosen_ != nullptr && hold_ == Hold::kNone) {
    // The room of a job that is about to start is claimed before another instance can look.
    claim.Add({.yet_to_grow = chosen_->estimate.peak,
               .working = 1,
               .busy = chosen_->estimate.cores,
               .running_alone = chosen_->plan.alone});
  }
}

}  // namespace headroom
