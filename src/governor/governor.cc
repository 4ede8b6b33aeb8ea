#include "governor/governor.h"

#include <algorithm>

#include "toolchain/narrowing.h"

namespace headroom {
namespace {

using Lock = std::lock_guard<std::mutex>;

}  // namespace

Governor::Governor(Machine& machine, const GovernorSettings& settings, Client client)
    : machine_(machine),
      client_(std::move(client)),
      enabled_(settings.enabled),
      core_(settings, enabled_ ? machine.Cores() : 1) {
  if (enabled_) TakeSample();
}

Governor::~Governor() {
  if (!open_.empty()) Stop(Action::kKill, /*spare_console=*/false);
  while (!open_.empty()) Wait();
  if (!has_watcher_) return;
  {
    const Lock lock(mutex_);
    closing_ = true;
  }
  machine_.Wake(Side::kWatcher);
  machine_.JoinWatcher();
}

// The watcher's side.

void Governor::WatchInBackground() {
  if (!enabled_) return;
  const Lock lock(mutex_);
  watcher_sleeps_until_ = NextSample();
  has_watcher_ = machine_.StartWatcher([this] { Watch(); });
}

void Governor::Watch() {
  for (bool has_rung = false;;) {
    SuspendIfAsked();
    std::unique_lock lock(mutex_);
    if (closing_) return;
    if (has_rung || machine_.Now() >= NextSample()) {
      TakeSample(NextSample());
      if (has_news_ || !core_.notices().empty() || AnyIsEnding()) machine_.Wake(Side::kClient);
    }
    const Seconds until = watcher_sleeps_until_ = NextSample();
    lock.unlock();
    has_rung = machine_.Doze(until);
  }
}

void Governor::SuspendIfAsked() {
  if (!machine_.TakeSuspension()) return;
  const std::scoped_lock lock(spawning_, mutex_);
  const auto to_all = [this](Action action) {
    for (const Job* job : core_.now().running) {
      // A console job is told by the terminal, and may have to put that in order first.
      if (job->id != console_ && job->host == nullptr) machine_.Do({job->id, action});
    }
  };
  to_all(Action::kSuspend);
  machine_.Suspend();
  to_all(Action::kContinue);
  core_.WasSuspended(machine_.Now());
  TakeSample();
}

void Governor::TakeSample(Seconds due) {
  sampled_.clear();
  for (const Job* job : core_.now().running) sampled_.push_back(job->id);
  machine_.Look(sampled_, sample_);
  core_.Observe(sample_, due, machine_.Now());
  sample_is_stale_ = false;
  has_news_ |= core_.MayAdmitNow();
  Act();
}

// Carries out what the core has decided. Jobs go on only once the alarm is set, since they may at
// once take the core from this thread.
void Governor::Act() {
  const std::vector<Order> orders = core_.TakeOrders();
  const auto lets_go = [](const Order& order) {
    return order.action == Action::kResume || order.action == Action::kForgetPart;
  };
  for (const Order& order : orders) {
    if (!lets_go(order)) machine_.Do(order);
  }
  has_alarm_ = has_watcher_ && machine_.SetAlarm(core_.NextAlarm());
  for (const Order& order : orders) {
    if (lets_go(order)) machine_.Do(order);
  }
  machine_.Publish(core_.OwnClaim());
}

bool Governor::AnyIsEnding() const {
  return std::ranges::any_of(core_.now().running, &Job::ending);
}

// The client's side.

void Governor::Add(JobId id, JobSpec spec) {
  const Lock lock(mutex_);
  if (enabled_) core_.Add(id, std::move(spec));
}

void Governor::Offer(JobId id) {
  const Lock lock(mutex_);
  if (enabled_) core_.Offer(id);
}

std::optional<JobId> Governor::Admit(JobId first) {
  if (exhausted_) return std::nullopt;
  if (!enabled_) return first;
  asked_ = true;
  const Job* job = nullptr;
  {
    const Lock lock(mutex_);
    // A whole wave may be about to start, and must not do so on a limit that has since fallen.
    const Snapshot& now = core_.now();
    if (open_.empty() && machine_.Now() - now.time > now.tuning.fastest_sample) TakeSample();
    job = core_.ChooseFreely(first);
  }
  if (job == nullptr) {
    machine_.Exclusively([&](bool has_company) {
      const Lock lock(mutex_);
      if (sample_is_stale_ || has_company) TakeSample();
      job = core_.Choose(first);
      has_news_ = false;
      Act();
    });
  }
  return job != nullptr ? std::optional(job->id) : std::nullopt;
}

Result<bool> Governor::Start(JobId id, Launch launch) {
  const Lock spawning(spawning_);
  std::unique_lock lock(mutex_);
  if (enabled_) core_.Prepare(id, launch);
  if (launch.console) console_ = id;
  lock.unlock();
  const uint64_t kernel_kills = enabled_ ? machine_.KernelKills() : 0;
  if (const std::optional<SpawnError> failure = machine_.Spawn(id, launch)) {
    exhausted_ = failure->may_pass;
    asked_ = false;
    if (exhausted_ && !open_.empty()) return false;
    return failure->error;
  }
  open_.push_back({{.job = id}, launch.threads > 0});
  if (!enabled_) return true;
  lock.lock();
  core_.Started(machine_.Now(), id, launch, kernel_kills);
  Act();
  if (has_watcher_ && NextSample() < watcher_sleeps_until_) machine_.Wake(Side::kWatcher);
  return true;
}

void Governor::Describe(JobId part, JobSpec spec) {
  const Lock lock(mutex_);
  core_.Describe(part, std::move(spec));
}

void Governor::ExpectEnd() {
  const Lock lock(mutex_);
  core_.ExpectEnd();
  TakeSample();
}

void Governor::WasContinued() {
  const Lock lock(mutex_);
  core_.WasSuspended(machine_.Now());
  Act();
}

void Governor::EndHeldParts() {
  const Lock lock(mutex_);
  core_.EndHeldParts();
  Act();
}

bool Governor::HoldsParts() {
  const Lock lock(mutex_);
  TakeSample();
  const Snapshot& now = core_.now();
  return std::ranges::any_of(now.running, [&now](const Job* job) {
    const Reading& seen = job->seen();
    // One that has just been let go may have to be held again as it grows.
    const Seconds settled = seen.OnlyWaits(now.tuning) ? now.tuning.brief : now.tuning.idle_after;
    const bool is_unsettled =
        job->host != nullptr && seen.paused_for > 0s && seen.still_for < settled && !now.is_ending;
    return job->paused() || job->is_parked() || is_unsettled ||
           (job->attempt->moves.has_spilled() && seen.working);
  });
}

void Governor::Finish(JobId id, Exit exit) {
  for (OpenAttempt& open : open_) {
    if (open.outcome.job == id) open.told = exit;
  }
}

std::optional<Outcome> Governor::Wait(Seconds longest) {
  const Seconds deadline = machine_.Now() + longest;
  bool keeps_waiting = std::exchange(asked_, false);
  for (bool is_wanted = false;;) {
    std::optional<Outcome> outcome = Collect();
    Deliver();
    if (outcome || is_wanted || machine_.Now() >= deadline) return outcome;

    Seconds until = deadline;
    if (enabled_) {
      if (!has_watcher_) SuspendIfAsked();
      const Lock lock(mutex_);
      if (!std::exchange(keeps_waiting, true)) core_.StopWaiting();
      if (!has_watcher_ && machine_.Now() >= NextSample()) TakeSample(NextSample());
      is_wanted = std::exchange(has_news_, false);
      if (is_wanted || !core_.notices().empty()) continue;
      const Seconds next_sample = NextSample();
      if (!has_watcher_) until = std::min(until, next_sample);
      if (has_watcher_ && next_sample < watcher_sleeps_until_) machine_.Wake(Side::kWatcher);
      // Nothing says when the last process of an ending job has gone.
      if (AnyIsEnding()) {
        until = std::min(until, machine_.Now() + core_.now().tuning.fastest_sample);
      }
    }
    is_wanted = machine_.Wait(until);
  }
}

// One at a time, since each may bring many megabytes of output with it.
std::optional<Outcome> Governor::Collect() {
  std::vector<JobId> ending;
  if (enabled_) {
    const Lock lock(mutex_);
    for (const Job* job : core_.now().running) {
      if (job->ending() && job->host == nullptr) ending.push_back(job->id);
    }
  }
  for (auto open = open_.begin(); open != open_.end(); ++open) {
    const JobId id = open->outcome.job;
    const bool is_gone = std::ranges::count(ending, id) > 0 && machine_.IsGone(id);
    std::optional<Exit> exit = open->exited ? std::nullopt
                               : open->told ? open->told
                                            : machine_.Collect(id);
    const bool exits_now = exit.has_value();
    if (!exits_now && !(open->exited && is_gone)) continue;
    open->exited = true;
    if (exit) open->outcome.exit = *std::move(exit);
    if (enabled_ && !Settle(*open, exits_now, is_gone)) continue;
    machine_.Forget(id);
    exhausted_ = false;
    Outcome over = std::move(open->outcome);
    open_.erase(open);
    return over;
  }
  return std::nullopt;
}

// Tells the core how far an attempt has ended. Returns whether it is over.
bool Governor::Settle(OpenAttempt& open, bool exits_now, bool is_gone) {
  Outcome& outcome = open.outcome;
  if (open.narrowed) DropNarrowingWarnings(outcome.exit.output);
  const bool is_judged = exits_now && !outcome.exit.succeeded();
  const OutputSigns signs = is_judged ? ReadSigns(outcome.exit.output) : OutputSigns();
  const uint64_t kernel_kills = is_judged ? machine_.KernelKills() : 0;
  const Lock lock(mutex_);
  const Job& job = core_.job(outcome.job);
  if (exits_now && job.is_divided()) TakeSample();  // To see how its parts have ended.
  if (exits_now) core_.Exited(machine_.Now(), job.id, outcome.exit, signs, kernel_kills);
  const bool is_over = is_gone || !job.ending();
  if (is_gone) TakeSample();  // To see who else holds the memory.
  if (is_over) core_.Conclude(outcome);
  sample_is_stale_ = true;
  Act();
  return is_over;
}

void Governor::Deliver() {
  std::unique_lock lock(mutex_);
  const std::vector<Notice> notices = core_.notices().Take();
  lock.unlock();
  for (const Notice& notice : notices) notice(client_);
}

void Governor::Stop(std::optional<Action> how, bool spare_console) {
  const Lock lock(mutex_);
  for (const OpenAttempt& open : open_) {
    const JobId id = open.outcome.job;
    if (how && !(id == console_ && spare_console)) machine_.Do({id, *how});
    machine_.DiscardOutput(id);
  }
  if (!enabled_) return;
  core_.Stop(/*were_told=*/how.has_value());
  Act();
}

MemorySummary Governor::Summary() {
  const Lock lock(mutex_);
  return enabled_ ? core_.Summary() : MemorySummary();
}

}  // namespace headroom
