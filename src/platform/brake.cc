#include "platform/brake.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "platform/clock.h"
#include "platform/poller.h"
#include "platform/resident.h"

namespace headroom {
namespace {

constexpr Seconds kShortestBetweenGlances = 500us;
constexpr Seconds kSoonestForBell = 15ms;
constexpr Seconds kLongestBetweenGlances = 1s;
constexpr Seconds kStoppingTime = 8ms;  // Two ticks, for which even we may wait for a core.
constexpr double kLagsToStop = 3;       // The next may well be longer than any so far.
constexpr Seconds kLongestLag = 50ms;   // More is a hiccup, and says nothing of the next glance.
constexpr Seconds kLagIsForgottenIn = 200ms;
constexpr Seconds kGrowthIsForgottenIn = 20ms;
constexpr Bytes kCounterNoise = 1_MiB;  // The kernel charges in batches.

}  // namespace

Brake::Brake(std::function<Bytes()> glance, const Waker& bell)
    : glance_(std::move(glance)), bell_(bell) {
  works_ = nudge_.fd() >= 0 && thread_.Start([this] { Run(); });
}

Brake::~Brake() {
  {
    const std::lock_guard lock(mutex_);
    ends_ = true;
  }
  nudge_.Wake();
  thread_.Join();
  for (const pid_t target : stopped_) ::kill(target, SIGCONT);
}

void Brake::Set(Setting setting) {
  std::unique_lock lock(mutex_);
  if (setting.base != setting_.base) {
    use_ = stopped_at_ = setting.base;
    glanced_at_ = MonotonicNow();
  }
  std::swap(setting_, setting);
  has_rung_ = false;
  const bool is_due = glanced_at_ + TimeToNextGlance() < next_glance_at_ - kShortestBetweenGlances;
  // The brake may take our core as it wakes. It must not then need a lock that we hold, since
  // beside sprinting jobs we may not get the core back for longer than the memory lasts.
  lock.unlock();
  if (is_due) nudge_.Wake();
}

void Brake::Pull() {
  std::unique_lock lock(mutex_);
  StopAll();
  lock.unlock();
  bell_.Wake();
}

std::vector<pid_t> Brake::TakeStopped() {
  const std::lock_guard lock(mutex_);
  return std::exchange(stopped_, {});
}

Seconds Brake::Lag() {
  const std::lock_guard lock(mutex_);
  return lag_;
}

void Brake::Run() {
  const bool is_first = WakeFirst();
  LockWatcherInMemory();
  Poller poller;
  poller.Add(nudge_.fd());
  std::unique_lock lock(mutex_);
  for (bool rings = false; !ends_;) {
    const Seconds until = next_glance_at_ =
        std::max(glanced_at_ + TimeToNextGlance(), MonotonicNow());
    lock.unlock();
    if (rings) bell_.Wake();
    poller.Wait(until - MonotonicNow());
    if (poller.ready(0)) nudge_.Reset();
    const Bytes use = glance_();
    lock.lock();
    rings = Judge(use, is_first ? 1 : setting_.crowd);
  }
}

bool Brake::Judge(Bytes use, double crowd) {
  const Seconds now = MonotonicNow();
  const Seconds elapsed = now - std::exchange(glanced_at_, now);
  const Bytes gained = use - std::exchange(use_, use);
  rate_ = std::max(gained * (1s / std::max(elapsed, 2 * kShortestBetweenGlances)),
                   rate_ * std::exp(-(elapsed / kGrowthIsForgottenIn)));
  lag_ = std::max<Seconds>(std::min(now - next_glance_at_, kLongestLag),
                           lag_ * std::exp(-(elapsed / kLagIsForgottenIn)));
  const Seconds stopping_time =
      std::clamp(kStoppingTime * crowd, lag_ * kLagsToStop, kLongestLag * kLagsToStop);
  const Bytes growth = use - setting_.base;
  top_rate_ = std::max(top_rate_, rate_);
  const bool stops = use > stopped_at_ + kCounterNoise &&
                     growth + rate_ * stopping_time.count() > setting_.stop_at_growth;
  if (stops) StopAll();
  const bool has_moved = growth > setting_.ring_at_growth;
  return stops || (has_moved && !std::exchange(has_rung_, true));
}

Seconds Brake::TimeToNextGlance() const {
  const auto time_to_grow = [this](Bytes line, Bytes pace) {
    return 1s * ((line - (use_ - setting_.base)) / (pace + 1_MiB));
  };
  // Nothing but time is lost by ringing late, so a sprint is not allowed for.
  const Seconds time = std::clamp<Seconds>(time_to_grow(setting_.ring_at_growth, rate_ * 2),
                                           kSoonestForBell, kLongestBetweenGlances);
  if (setting_.targets.running.empty() && !setting_.targets.adopts_orphans) return time;
  return std::clamp(
      time_to_grow(setting_.stop_at_growth, std::max(setting_.sprint + rate_, top_rate_ * 2)),
      kShortestBetweenGlances, time);
}

// A child's pid is safe to use, since its stopped parent cannot reap it.
void Brake::StopAll() {
  stopped_at_ = use_;
  const Targets& targets = setting_.targets;
  std::vector<Targets::Running> parents = targets.running;
  const auto stop = [this](pid_t target) {
    if (::kill(target, SIGSTOP) == 0) stopped_.push_back(target);
  };
  for (const Targets::Running& target : parents) stop(target.pid);
  if (targets.adopts_orphans) parents.push_back({::getpid()});
  for (size_t i = 0; i < parents.size() && proc_.available(); ++i) {
    const auto [parent, threads] = parents[i];
    if (parent < 0) continue;
    for (const pid_t child : proc_.Children(parent, {.threads = threads}, {})) {
      if (std::ranges::binary_search(targets.known, child)) continue;
      stop(child);
      parents.push_back({child});
    }
  }
}

}  // namespace headroom
