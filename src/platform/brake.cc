#include "platform/brake.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "platform/clock.h"
#include "platform/poller.h"
#include "platform/resident.h"

namespace headroom {
namespace {

constexpr Seconds kShortestBetweenGlances = 1ms;
constexpr Seconds kSoonestForBell = 15ms;
constexpr Seconds kLongestBetweenGlances = 1s;
constexpr Seconds kStoppingTime = 8ms;  // Two ticks, for which even we may wait for a core.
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
  const std::lock_guard lock(mutex_);
  const bool has_new_fuse = setting.fuse != setting_.fuse;
  if (setting.base != setting_.base) {
    use_ = stopped_at_ = setting.base;
    glanced_at_ = MonotonicNow();
  }
  setting_ = std::move(setting);
  has_rung_ = false;
  if (has_new_fuse ||
      glanced_at_ + TimeToNextGlance() < next_glance_at_ - kShortestBetweenGlances) {
    nudge_.Wake();
  }
}

std::vector<pid_t> Brake::TakeStopped() {
  const std::lock_guard lock(mutex_);
  return std::exchange(stopped_, {});
}

void Brake::Run() {
  WakePromptly();
  LockWatcherInMemory();
  Poller poller;
  std::unique_lock lock(mutex_);
  while (!ends_) {
    const std::shared_ptr<const Fd> fuse = setting_.fuse;
    const Seconds until = next_glance_at_ = glanced_at_ + TimeToNextGlance();
    lock.unlock();
    poller.Clear();
    poller.Add(nudge_.fd());
    poller.Add(fuse ? fuse->get() : -1);
    poller.Wait(until - MonotonicNow());
    if (poller.ready(0)) nudge_.Reset();
    const Bytes use = glance_();
    lock.lock();
    Judge(use, /*fuse_has_blown=*/poller.ready(1) && fuse == setting_.fuse);
  }
}

void Brake::Judge(Bytes use, bool fuse_has_blown) {
  const Seconds now = MonotonicNow();
  const Seconds elapsed = now - std::exchange(glanced_at_, now);
  const Bytes gained = use - std::exchange(use_, use);
  rate_ = std::max(gained * (1s / std::max(elapsed, 2 * kShortestBetweenGlances)),
                   rate_ * std::exp(-(elapsed / kGrowthIsForgottenIn)));
  const Bytes growth = use - setting_.base;
  const bool stops =
      fuse_has_blown || (use > stopped_at_ + kCounterNoise &&
                         growth + rate_ * kStoppingTime.count() > setting_.stop_at_growth);
  if (stops) StopAll();
  if (fuse_has_blown) setting_.fuse = nullptr;
  const bool has_moved = growth > setting_.ring_at_growth;
  if (stops || (has_moved && !std::exchange(has_rung_, true))) bell_.Wake();
}

Seconds Brake::TimeToNextGlance() const {
  const auto time_to_grow = [this](Bytes line, Bytes pace) {
    return 1s * ((line - (use_ - setting_.base)) / (pace + 1_MiB));
  };
  // Nothing but time is lost by ringing late, so a sprint is not allowed for.
  const Seconds time = std::clamp<Seconds>(time_to_grow(setting_.ring_at_growth, rate_ * 2),
                                           kSoonestForBell, kLongestBetweenGlances);
  if (setting_.targets.running.empty() && !setting_.targets.adopts_orphans) return time;
  return std::clamp(time_to_grow(setting_.stop_at_growth, setting_.sprint + rate_),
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
