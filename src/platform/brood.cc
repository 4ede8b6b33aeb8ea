#include "platform/brood.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "platform/clock.h"

namespace headroom {

Result<> Brood::Check(Scope scope) {
  if (scope == Scope::kCommand || ProcFs("").available()) return {};
  return Error{"--wait-all needs a /proc that shows the command's processes"};
}

// Zombies count: one may have handed us its children just after we looked.
std::vector<pid_t> Brood::Children() {
  if (proc_.lists_children()) {
    // Orphans go to a subreaper's first thread.
    const std::span<const pid_t> children = proc_.Children(::getpid(), {}, {});
    return {children.begin(), children.end()};
  }
  std::vector<pid_t> children;
  ProcFs all("");
  for (const auto& [pid, stat] : all.Newcomers()) {
    if (stat.parent == ::getpid()) children.push_back(pid);
  }
  return children;
}

std::vector<pid_t> Brood::Members() {
  std::vector<pid_t> members = Children();
  // One that has gone is forgotten, since its pid may come again.
  std::erase_if(inherited_, [&members](pid_t pid) { return std::erase(members, pid) == 0; });
  if (helper_) std::erase(members, helper_());
  return members;
}

bool Brood::PassOn(const SignalQueue::Signal& signal) {
  if (scope_ == Scope::kCommand) {
    if (signal.is_ours_alone) command_.Signal(signal.number);
    return signal.asks_to_end();
  }
  if (!signal.is_ours_alone && !signal.asks_to_end()) return false;
  const std::vector<pid_t> members = Members();
  for (const pid_t pid : members) {
    if (signal.is_ours_alone || ::getpgid(pid) != ::getpgrp()) ::kill(pid, signal.number);
  }
  // Many a server takes SIGHUP as a request to read its settings again.
  if (!signal.asks_to_end() || signal.number == SIGHUP) return false;
  ending_signal_ = signal.number;
  told_to_end_ = members;
  return true;
}

std::optional<ExitStatus> Brood::Reap() {
  const std::optional<ExitStatus> status = command_.ReapAll();
  if (scope_ == Scope::kCommand) return status;
  const std::vector<pid_t> members = Members();
  if (ending_signal_ != 0) {
    // One whose parent has ended without telling it would keep us waiting for ever.
    for (const pid_t pid : members) {
      if (std::ranges::count(told_to_end_, pid) == 0) ::kill(pid, ending_signal_);
    }
    told_to_end_ = members;
  }
  return members.empty() ? status : std::nullopt;
}

std::vector<std::string> Brood::LeftRunning() {
  // Some have only to see their input end.
  constexpr Seconds kTimeToEnd = 100ms;
  for (const Seconds until = MonotonicNow() + kTimeToEnd;
       !Members().empty() && MonotonicNow() < until; command_.ReapAll()) {
    std::this_thread::sleep_for(5ms);
  }
  std::vector<std::string> programs;
  for (const pid_t pid : Members()) {
    const std::optional<ProcessStat> stat = StatOf(pid);
    if (stat && stat->alive() && std::ranges::count(programs, stat->name.data()) == 0) {
      programs.emplace_back(stat->name.data());
    }
  }
  return programs;
}

}  // namespace headroom
