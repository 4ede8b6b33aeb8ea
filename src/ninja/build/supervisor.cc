#include "ninja/build/supervisor.h"

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "platform/clock.h"

namespace headroom {
namespace {

constexpr Seconds kLongestWait = 1s;
// How often to look at a child that has no descriptor to say when it is done.
constexpr Seconds kLookAgain = 4ms;

int CodeOf(const ExitStatus& status) {
  if (status.signal == 0) return status.code;
  const bool interrupted =
      status.signal == SIGINT || status.signal == SIGTERM || status.signal == SIGHUP;
  return interrupted ? Outcome::kInterrupted : 128 + status.signal;
}

bool IsOutOfResources(int error) {
  return error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM;
}

}  // namespace

Result<std::optional<EdgeId>> Supervisor::Choose() {
  asked_ = true;
  if (exhausted_) {
    if (guard_) guard_->StopHolding();
    return std::optional<EdgeId>();
  }
  if (!guard_) return std::optional(plan_.ready().front());
  return guard_->Choose();
}

Result<> Supervisor::Start(EdgeId edge, const std::string& command, bool console) {
  if (!handled_signals_) handled_signals_ = HandledSignals();
  SpawnOptions options{
      .directory = directory_.fd(), .console = console, .handled_signals = *handled_signals_};
  if (guard_) guard_->Prepare(options);
  auto child = std::make_unique<Child>(edge, command, guard_ ? &guard_->meter() : nullptr);
  if (const int error = child->Spawn(options); error != 0) {
    if (!IsOutOfResources(error) || slots_.empty()) {
      return Error{Concat("posix_spawn: ", ErrnoText(error)), /*fatal=*/true};
    }
    exhausted_ = true;
    outcomes_.push_back({.edge = edge, .withdrawn = true});
    return {};
  }
  if (guard_) guard_->Started(*child);
  slots_.push_back({.child = std::move(child), .outcome = {.edge = edge}});
  return {};
}

std::optional<Outcome> Supervisor::Wait(std::span<const int> wakers) {
  if (guard_ && !std::exchange(asked_, false)) guard_->StopHolding();
  const Seconds deadline = MonotonicNow() + kLongestWait;
  while (outcomes_.empty()) {
    const bool woken = Poll(wakers, deadline);
    const Seconds now = MonotonicNow();
    const bool sample_due = guard_ && now >= guard_->next_sample();
    if (sample_due) guard_->Sample();
    if (woken || now >= deadline || (sample_due && guard_->is_holding())) break;
  }
  if (outcomes_.empty()) return std::nullopt;
  Outcome outcome = std::move(outcomes_.front());
  outcomes_.pop_front();
  return outcome;
}

void Supervisor::Abort(int signal) {
  for (const Slot& slot : slots_) {
    if (signal != 0) slot.child->Signal(signal);
    if (slot.child->ending()) slot.child->Signal(SIGKILL);
    if (guard_) guard_->Drop(*slot.child);
  }
  for (const Slot& slot : slots_) slot.child->Reap();
  outcomes_.clear();
  slots_.clear();
}

// Waits for something to happen and attends to the children. True if the caller is wanted.
bool Supervisor::Poll(std::span<const int> wakers, Seconds deadline) {
  const Seconds now = MonotonicNow();
  if (guard_) deadline = std::min(deadline, guard_->next_sample());
  poller_.Clear();
  for (const Slot& slot : slots_) {
    const int fd = slot.child->event_fd();
    poller_.Add(fd);
    if (fd < 0 || slot.child->ending()) deadline = std::min(deadline, now + kLookAgain);
  }
  for (const int waker : wakers) poller_.Add(waker);
  if (!poller_.Wait(deadline - now)) return true;

  bool woken = false;
  for (size_t i = 0; i < wakers.size(); ++i) woken |= poller_.ready(slots_.size() + i);
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (poller_.ready(i)) slots_[i].child->ReadOutput();
    if (IsOver(slots_[i])) Retire(slots_[i]);
  }
  std::erase_if(slots_, [](const Slot& slot) { return slot.child == nullptr; });
  return woken;
}

bool Supervisor::IsOver(Slot& slot) {
  Child& child = *slot.child;
  if (!child.ending()) {
    const std::optional<ExitStatus> status = child.TryReap();
    if (!status) return false;
    slot.outcome.code = CodeOf(*status);
    slot.outcome.output = child.TakeOutput();
    if (!guard_ || guard_->Accept(child, *status, slot.outcome.output)) return true;
  }
  return child.IsGone(MonotonicNow(), guard_->MustHurry(child));
}

void Supervisor::Retire(Slot& slot) {
  if (guard_) guard_->Settle(*slot.child, slot.outcome);
  outcomes_.push_back(std::move(slot.outcome));
  slot.child.reset();
  exhausted_ = false;
}

}  // namespace headroom
