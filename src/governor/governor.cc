#include "governor/governor.h"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/text.h"
#include "platform/file.h"
#include "platform/poller.h"
#include "toolchain/narrowing.h"

namespace headroom {
namespace {

// Nothing says when the last process of an ending job has gone.
constexpr Seconds kLookAgainForGone = 4ms;

using Lock = std::lock_guard<std::mutex>;

}  // namespace

Governor::Governor(Machine& machine, const GovernorSettings& settings, Audience audience)
    : machine_(machine),
      audience_(std::move(audience)),
      enabled_(settings.enabled),
      core_(settings, enabled_ ? machine.Cores() : 1) {
  if (enabled_) TakeSample();
}

Governor::~Governor() {
  if (!open_.empty()) Stop(SIGKILL, /*spare_console=*/false);
  while (!open_.empty()) Wait();
  if (!has_watcher_) return;
  {
    const Lock lock(mutex_);
    closing_ = true;
  }
  watcher_waker_->Wake();
  watcher_.Join();
}

// The watcher's side.

void Governor::WatchInBackground(Suspension& suspension) {
  if (!enabled_) return;
  suspension_ = &suspension;
  if (client_waker_.emplace().fd() < 0 || watcher_waker_.emplace().fd() < 0) return;
  watcher_sleeps_until_ = NextSample();
  has_watcher_ = true;  // Before the thread can read it.
  if (!watcher_.Start([this] { Watch(); })) has_watcher_ = false;
}

void Governor::Watch() {
  WakePromptly();
  Poller poller;
  for (bool has_rung = false;;) {
    SuspendIfAsked();
    std::unique_lock lock(mutex_);
    if (closing_) return;
    if (has_rung || machine_.Now() >= NextSample()) {
      TakeSample(NextSample());
      const std::vector<Job*>& running = core_.now().running;
      if (has_news_ || core_.report().has_notices() ||
          std::any_of(running.begin(), running.end(), [](Job* job) { return job->ending(); })) {
        client_waker_->Wake();
      }
    }
    const Seconds until = watcher_sleeps_until_ = NextSample();
    lock.unlock();
    poller.Clear();
    poller.Add(watcher_waker_->fd());
    poller.Add(suspension_->fd());
    poller.Add(KeptStop::fd());
    machine_.AddBells(poller);
    poller.Wait(until - machine_.Now());
    if (poller.ready(0)) watcher_waker_->Reset();
    has_rung = poller.IsAnyReadyFrom(3);
  }
}

void Governor::SuspendIfAsked() {
  if (suspension_ == nullptr || !suspension_->Take()) return;
  const std::scoped_lock lock(spawning_, mutex_);
  const auto signal_all = [this](int signal) {
    for (const Job* job : core_.now().running) {
      // A console job has it from the terminal, and may have to put that in order first.
      if (!job->spec.console && job->host == nullptr) machine_.Signal(job->id, signal);
    }
  };
  signal_all(SIGSTOP);
  machine_.Suspend();
  signal_all(SIGCONT);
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

// Carries out what the core has decided.
// Jobs go on only once the alarm is set, since they may at once take the core from this thread.
void Governor::Act() {
  std::vector<Command> commands = core_.TakeCommands();
  const auto later = std::stable_partition(commands.begin(), commands.end(), [](const Command& c) {
    return c.kind != Command::Kind::kResume && c.kind != Command::Kind::kForgetPart;
  });
  std::for_each(commands.begin(), later, [this](const Command& c) { CarryOut(c); });
  for (const MoveToOrder& next : core_.TakeMoves()) {
    machine_.MoveMemory(next.job, next.move, next.amount);
  }
  has_alarm_ = has_watcher_ && machine_.SetAlarm(core_.NextAlarm());
  std::for_each(later, commands.end(), [this](const Command& c) { CarryOut(c); });
  machine_.Publish(core_.OwnClaim());
}

void Governor::CarryOut(const Command& command) {
  switch (command.kind) {
    case Command::Kind::kPause:
      return machine_.Pause(command.job);
    case Command::Kind::kResume:
      return machine_.Resume(command.job);
    case Command::Kind::kSignal:
      return machine_.Signal(command.job, command.signal);
    case Command::Kind::kDivide:
      return machine_.Divide(command.job, command.division);
    case Command::Kind::kForgetPart:
      return machine_.ForgetPart(command.job);
  }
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

std::optional<JobId> Governor::Admit(JobId preferred) {
  if (exhausted_) return std::nullopt;
  if (!enabled_) return preferred;
  asked_ = true;
  const Job* job = nullptr;
  {
    const Lock lock(mutex_);
    // A whole wave may be about to start, and must not do so on a limit that has since fallen.
    const Situation& now = core_.now();
    if (open_.empty() && machine_.Now() - now.now > now.tuning.fresh_sample) TakeSample();
    job = core_.ChooseFreely(preferred);
  }
  if (job == nullptr) {
    machine_.Exclusively([&](bool has_company) {
      const Lock lock(mutex_);
      if (sample_is_stale_ || has_company) TakeSample();
      job = core_.Choose(preferred);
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
  lock.unlock();
  const uint64_t kernel_kills = enabled_ ? machine_.KernelKills() : 0;
  if (const int error = machine_.Spawn(id, launch); error != 0) {
    exhausted_ = error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM;
    asked_ = false;
    if (exhausted_ && !open_.empty()) return false;
    return Error{Concat("posix_spawn: ", ErrnoText(error)), /*fatal=*/true};
  }
  open_.push_back({{.job = id}, launch.console, launch.threads > 0});
  if (!enabled_) return true;
  lock.lock();
  core_.Started(machine_.Now(), id, launch, kernel_kills);
  Act();
  if (has_watcher_ && NextSample() < watcher_sleeps_until_) watcher_waker_->Wake();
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

void Governor::EndHeldParts(int signal) {
  const Lock lock(mutex_);
  core_.EndHeldParts(signal);
  Act();
}

bool Governor::HoldsParts() {
  const Lock lock(mutex_);
  TakeSample();
  return std::ranges::any_of(core_.now().running, [](const Job* job) {
    const Attempt& run = *job->attempt;
    return job->paused() || run.is_parked() || (run.spilled && run.working);
  });
}

void Governor::Finish(JobId id, Exit exit) {
  for (OpenAttempt& open : open_) {
    if (open.outcome.job == id) open.told = exit;
  }
}

std::optional<Outcome> Governor::Wait(std::span<const int> wakers, Seconds longest) {
  std::vector<int> all_wakers(wakers.begin(), wakers.end());
  if (suspension_ != nullptr) {
    all_wakers.push_back(has_watcher_ ? client_waker_->fd() : suspension_->fd());
    if (!has_watcher_) all_wakers.push_back(KeptStop::fd());
  }
  const Seconds deadline = machine_.Now() + longest;
  bool keeps_waiting = std::exchange(asked_, false);
  for (bool wanted = false;;) {
    std::optional<Outcome> outcome = Collect();
    Deliver();
    if (outcome || wanted || machine_.Now() >= deadline) return outcome;

    Seconds until = deadline;
    if (enabled_) {
      if (!has_watcher_) SuspendIfAsked();
      const Lock lock(mutex_);
      if (!std::exchange(keeps_waiting, true)) core_.StopWaiting();
      if (!has_watcher_ && machine_.Now() >= NextSample()) TakeSample(NextSample());
      wanted = std::exchange(has_news_, false);
      if (wanted || core_.report().has_notices()) continue;
      const Seconds next_sample = NextSample();
      if (!has_watcher_) until = std::min(until, next_sample);
      if (has_watcher_ && next_sample < watcher_sleeps_until_) watcher_waker_->Wake();
      for (const Job* job : core_.now().running) {
        if (job->ending()) until = std::min(until, machine_.Now() + kLookAgainForGone);
      }
    }
    const std::optional<size_t> woken_by = machine_.Wait(until, all_wakers);
    wanted = woken_by && *woken_by < wakers.size();
    if (has_watcher_ && woken_by == wakers.size()) client_waker_->Reset();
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
    Outcome& outcome = open->outcome;
    const JobId id = outcome.job;
    const bool gone = std::count(ending.begin(), ending.end(), id) > 0 && machine_.IsGone(id);
    std::optional<Exit> exit = open->exited ? std::nullopt
                               : open->told ? open->told
                                            : machine_.Collect(id);
    const bool exits_now = exit.has_value();
    if (!exits_now && !(open->exited && gone)) continue;
    open->exited = true;
    if (exit) outcome.exit = *std::move(exit);
    if (enabled_) {
      if (open->narrowed) DropNarrowingWarnings(outcome.exit.output);
      const bool judged = exits_now && !outcome.exit.succeeded();
      const OutputSigns signs = judged ? ReadSigns(outcome.exit.output) : OutputSigns();
      const uint64_t kernel_kills = judged ? machine_.KernelKills() : 0;
      const Lock lock(mutex_);
      // To see how its parts have ended.
      if (exits_now && core_.job(id).attempt->division) TakeSample();
      if (exits_now) core_.Exited(machine_.Now(), id, outcome.exit, signs, kernel_kills);
      const bool is_over = gone || !core_.job(id).ending();
      if (gone) TakeSample();  // To see who else holds the memory.
      if (is_over) core_.Conclude(machine_.Now(), outcome);
      sample_is_stale_ = true;
      Act();
      if (!is_over) continue;
    }
    machine_.Forget(id);
    exhausted_ = false;
    Outcome over = std::move(outcome);
    open_.erase(open);
    return over;
  }
  return std::nullopt;
}

void Governor::Deliver() {
  std::unique_lock lock(mutex_);
  const std::vector<Notice> notices = core_.report().TakeNotices();
  const std::vector<JobId> ended_parts = core_.TakeEndedParts();
  lock.unlock();
  for (const Notice& notice : notices) notice(audience_);
  if (ended_parts.empty()) return;
  lock.lock();
  for (const JobId part : ended_parts) core_.Erase(part);
}

void Governor::Stop(int signal, bool spare_console) {
  const Lock lock(mutex_);
  for (const OpenAttempt& open : open_) {
    const JobId id = open.outcome.job;
    if (signal != 0 && !(open.console && spare_console)) machine_.Signal(id, signal);
    machine_.CloseOutput(id);
  }
  if (!enabled_) return;
  core_.Stop(/*signalled=*/signal != 0);
  Act();
}

MemorySummary Governor::Summary() {
  const Lock lock(mutex_);
  return enabled_ ? core_.Summary() : MemorySummary();
}

}  // namespace headroom
