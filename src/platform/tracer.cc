#include "platform/tracer.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "platform/address_space.h"
#include "platform/children.h"
#include "platform/clock.h"
#include "platform/directory.h"
#include "platform/proc_fs.h"
#include "platform/trace_call.h"

namespace headroom {
namespace {

// A thread that takes longer is in a vfork whose child is paused, or waits for a slow device.
constexpr Seconds kLongestWaitForRest = 1s;
constexpr Seconds kBetweenStops = 100us;
constexpr int kAlways = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
constexpr int kClone3 = 435;  // On every architecture; older headers lack the name.

// PTRACE_GET_SYSCALL_INFO, and what it writes.
constexpr int kGetCallInfo = 0x420e;
struct CallInfo {
  enum : uint8_t { kEntry = 1, kExit = 2 } kind;
  uint32_t architecture;
  uint64_t next_instruction, stack;
  int64_t number_or_result;
  std::array<uint64_t, 6> arguments;
};

pid_t EventMessage(pid_t thread) {
  uintptr_t message = 0;
  Trace(PTRACE_GETEVENTMSG, thread, 0, reinterpret_cast<uintptr_t>(&message));
  return static_cast<pid_t>(message);
}

bool HasEnded(pid_t thread) {
  const auto stat = StatOf(thread);
  return !stat || stat->state == 'Z' || stat->state == 'X';
}

Error Refusal(pid_t thread, int error) {
  const std::string status = KernelFile(Concat("/proc/", thread, "/status")).ReadAll();
  const int64_t tracer = FindNumber(status, "TracerPid:").value_or(0);
  if (KernelFile(Concat("/proc/self/task/", tracer, "/stat")).exists()) {
    return {};  // A WriteMender.
  }
  if (tracer > 0) return {"another program is tracing it"};
  return {Concat("ptrace is refused (", ErrnoText(error), ')')};
}

}  // namespace

bool IsFork(pid_t thread, const SystemCall& call) {
#ifdef SYS_fork
  if (call.number == SYS_fork) return true;
#endif
  uint64_t flags = call.arguments[0];
  if (call.number == kClone3) {
    if (!AddressSpace(thread).Read(AddressRange{flags, flags + sizeof flags}, &flags)) return false;
  } else if (call.number != SYS_clone) {
    return false;
  }
  return (flags & CLONE_VM) == 0;
}

// Holding.

// Whether there were any.
Result<bool> Tracer::SeizeNewThreads(pid_t process) {
  const Result<Directory> tasks = Directory::Open(Concat("/proc/", process, "/task"));
  if (!tasks.ok()) return Error{};
  bool any = false;
  for (const std::string& name : tasks->List()) {
    const pid_t thread = ParseInteger<pid_t>(name).value_or(0);
    if (thread == 0 || threads_.contains(thread)) continue;
    if (Trace(PTRACE_SEIZE, thread, 0, kAlways) != 0) {
      const int error = errno;
      if (HasEnded(thread)) continue;
      return Refusal(thread, error);
    }
    threads_[thread] = {.process = process};
    processes_[process].held = true;
    Trace(PTRACE_INTERRUPT, thread);
    any = true;
  }
  return any;
}

bool Tracer::IsAtRest(pid_t process) const {
  return std::ranges::all_of(threads_, [process](const auto& entry) {
    const Tracee& tracee = entry.second;
    return tracee.process != process || tracee.phase == Phase::kAtRest || tracee.in_vfork;
  });
}

// The end of the first thread is not reported while others live.
void Tracer::DropZombies(pid_t process) {
  if (threads_.contains(process) && HasEnded(process)) Remove(process);
}

Result<> Tracer::Hold(pid_t process) {
  if (Registers::CallInstruction().empty()) return Error{"this processor is not supported"};
  const auto known = processes_.find(process);
  const bool followed = known != processes_.end() && known->second.followed;
  if (known != processes_.end()) known->second.held = true;
  for (const auto& [thread, tracee] : threads_) {
    if (tracee.process == process && tracee.phase == Phase::kRunning) {
      Trace(PTRACE_INTERRUPT, thread);
    }
  }
  const Seconds deadline = MonotonicNow() + kLongestWaitForRest;
  for (bool found_more = true; found_more;) {
    for (Seconds nap = 20us; !IsAtRest(process);) {
      if (Attend(/*wait=*/false)) continue;
      if (MonotonicNow() > deadline) return Error{};
      if (nap > 1ms) DropZombies(process);
      std::this_thread::sleep_for(nap = std::min<Seconds>(nap * 2, 2ms));
    }
    if (followed) break;  // It has had no thread that we did not hear of.
    ASSIGN_OR_RETURN(found_more, SeizeNewThreads(process));
  }
  if (ThreadOf(process) == 0) return Error{};
  SetOptions(process);
  return {};
}

void Tracer::SetOptions(pid_t process) {
  constexpr int kOffspring = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
  const int options = kAlways | PTRACE_O_EXITKILL | (processes_[process].followed ? kOffspring : 0);
  for (const auto& [thread, tracee] : threads_) {
    if (tracee.process == process) Trace(PTRACE_SETOPTIONS, thread, 0, options);
  }
}

bool Tracer::CanFollow(pid_t process) const {
  CallInfo info{};
  return Trace(kGetCallInfo, ThreadOf(process), sizeof info, reinterpret_cast<uintptr_t>(&info)) >
         0;
}

void Tracer::Follow(pid_t process) {
  if (!processes_.contains(process)) return;
  processes_[process].followed = true;
  SetOptions(process);
}

void Tracer::LetGo(pid_t process) {
  if (!processes_.contains(process)) return;
  processes_[process].held = false;
  std::vector<pid_t> resting;
  for (const auto& [thread, tracee] : threads_) {
    if (tracee.process == process && tracee.phase == Phase::kAtRest) resting.push_back(thread);
  }
  for (const pid_t thread : resting) GoOn(thread, threads_[thread], /*signal=*/0);
}

void Tracer::Kill(pid_t process) {
  // Their numbers are not handed out again before we have collected them.
  for (const auto& [thread, tracee] : threads_) {
    if (tracee.process == process) ::kill(thread, SIGKILL);
  }
}

pid_t Tracer::ThreadOf(pid_t process) const {
  for (const auto& [thread, tracee] : threads_) {
    if (tracee.process == process && tracee.phase == Phase::kAtRest) return thread;
  }
  return 0;
}

pid_t Tracer::ProcessOf(pid_t pid) const {
  const auto found = threads_.find(pid);
  return found != threads_.end() ? found->second.process : pid;
}

// Driving one thread of a process that is held.

std::optional<int> Tracer::Drive(pid_t thread, bool to_call) {
  for (int signal = 0; threads_.contains(thread);) {
    threads_[thread].phase = Phase::kDriven;
    if (!to_call) Trace(PTRACE_INTERRUPT, thread);
    Trace(to_call ? PTRACE_SYSCALL : PTRACE_CONT, thread, 0, signal);
    while (threads_.contains(thread) && threads_[thread].phase == Phase::kDriven) {
      if (!Attend(/*wait=*/true) && errno == ECHILD) Remove(thread);
    }
    if (!threads_.contains(thread)) break;
    const int stop = threads_[thread].stop;
    if (to_call ? stop == kCallStop : stop >> 8 == kRestEvent) return stop;
    signal = stop >> 8 == kRestEvent ? 0 : stop;
    if (signal != 0 && signal != SIGSTOP) break;  // All others are blocked, so this is a fault.
  }
  return std::nullopt;
}

bool Tracer::RunCall(pid_t thread) {
  const bool has_entered = Drive(thread, /*to_call=*/true).has_value();
  return has_entered && Drive(thread, /*to_call=*/true);
}

bool Tracer::ReturnToRest(pid_t thread) {
  if (!Drive(thread, /*to_call=*/false)) return false;
  threads_[thread].phase = Phase::kAtRest;
  return true;
}

// Stops and ends.

bool Tracer::Attend(bool wait) {
  constexpr int kOurs = WSTOPPED | __WALL | __WNOTHREAD;
  siginfo_t info{};
  // Stops come in bursts, and waking a core that has gone to sleep takes longer than one does.
  const Seconds sleep_from = MonotonicNow() + kBetweenStops;
  for (bool sleeps = false; info.si_pid == 0;) {
    errno = 0;
    const int failed =
        ::waitid(P_ALL, 0, &info, kOurs | WEXITED | WNOWAIT | (sleeps ? 0 : WNOHANG));
    if (failed != 0 || sleeps || !wait) break;
    sleeps = MonotonicNow() > sleep_from;
    if (info.si_pid == 0) std::this_thread::yield();
  }
  if (errno == ECHILD) {  // Our own children among them were collected by their owner.
    while (!threads_.empty()) Remove(threads_.begin()->first);
    errno = ECHILD;
  }
  const pid_t thread = info.si_pid;
  if (thread == 0) return false;
  if (info.si_code != CLD_TRAPPED) {
    CollectTracee(thread);
    unclaimed_.erase(thread);
    Remove(thread);
    return true;
  }
  info = {};
  if (::waitid(P_PID, thread, &info, kOurs | WNOHANG) != 0 || info.si_pid == 0) return true;
  if (info.si_status >> 8 == PTRACE_EVENT_EXEC) {
    const pid_t former = EventMessage(thread);
    Trace(PTRACE_DETACH, thread);
    Remove(former);
    Remove(thread);
  } else if (const auto found = threads_.find(thread); found != threads_.end()) {
    found->second.stop = info.si_status;
    OnStop(thread, found->second);
  } else {
    unclaimed_[thread] = info.si_status;
  }
  return true;
}

void Tracer::OnStop(pid_t thread, Tracee& tracee) {
  if (tracee.phase == Phase::kDriven) {
    tracee.phase = Phase::kDrivenToStop;
    return;
  }
  const int event = tracee.stop >> 8;
  tracee.in_vfork = event == PTRACE_EVENT_VFORK;
  if (event == kRestEvent && processes_[tracee.process].held) {
    tracee.phase = Phase::kAtRest;
    return;
  }
  if (tracee.stop == kCallStop) OnCallStop(thread, tracee);
  if (event != 0 && event != kRestEvent) OnClone(thread, tracee);
  GoOn(thread, tracee, event == 0 && tracee.stop != kCallStop ? tracee.stop : 0);
}

void Tracer::GoOn(pid_t thread, Tracee& tracee, int signal) {
  const TracedProcess& process = processes_[tracee.process];
  tracee.phase = Phase::kRunning;
  if (!process.held && !process.followed) {
    if (Trace(PTRACE_DETACH, thread, 0, signal) == 0) Remove(thread);
    return;
  }

  // Any stop uses up a request to rest.
  if (process.held) Trace(PTRACE_INTERRUPT, thread);
  const bool is_stopped = IsGroupStop(tracee.stop);
  if (process.followed && tracee.stop != kCallStop) KeepWriteWhole(thread, tracee, signal);
  Trace(is_stopped         ? PTRACE_LISTEN
        : process.followed ? PTRACE_SYSCALL
                           : PTRACE_CONT,
        thread, 0, signal);
}

// A tracee is interrupted by our requests to rest, and even by signals that it ignores.
void Tracer::KeepWriteWhole(pid_t thread, Tracee& tracee, int signal) {
  if (tracee.call) return;
  if (!tracee.cut_write) tracee.cut_write = CutWrite::Renew(thread);
  if (tracee.cut_write && signal != 0 && Catches(thread, signal)) {
    std::exchange(tracee.cut_write, std::nullopt)->Conclude(thread, 0);
  }
}

void Tracer::OnCallStop(pid_t thread, Tracee& tracee) {
  using Answer = Listener::Answer;
  CallInfo info{};
  if (Trace(kGetCallInfo, thread, sizeof info, reinterpret_cast<uintptr_t>(&info)) <= 0) {
    return Kill(tracee.process);
  }
  if (info.architecture != Registers::Architecture()) return;
  if (info.kind == CallInfo::kEntry) {
    tracee.call = {info.number_or_result, info.arguments};
    tracee.clones_memory = IsFork(thread, *tracee.call);
    tracee.answer = listener_.OnCall(tracee.process, thread, *tracee.call);
    if (tracee.answer == Answer::kLetThrough) return;
    processes_[tracee.process].held = true;
    if (!Registers::CancelCall(thread)) Kill(tracee.process);
    return;
  }
  const std::optional<SystemCall> call = std::exchange(tracee.call, std::nullopt);
  if (call && tracee.cut_write) {
    std::exchange(tracee.cut_write, std::nullopt)->Conclude(thread, info.number_or_result);
  } else if (call && tracee.answer == Answer::kLetThrough) {
    processes_[tracee.process].held |=
        listener_.OnResult(tracee.process, thread, *call, info.number_or_result);
  } else if (call && tracee.answer == Answer::kPutOff) {
    std::optional<Registers> registers = Registers::Of(thread);
    if (registers) {
      registers->PrepareCall(*call, info.next_instruction - Registers::CallInstruction().size());
    }
    if (!registers || !registers->WriteTo(thread)) Kill(tracee.process);
  }
}

void Tracer::OnClone(pid_t thread, Tracee& parent) {
  const pid_t child = EventMessage(thread);
  if (child == 0) return;
  Tracee& tracee = threads_[child] = {.process = parent.clones_memory ? child : parent.process};
  if (parent.clones_memory) {
    processes_[child] = {.followed = true};
    listener_.OnFork(parent.process, child);
  }
  if (const auto early = unclaimed_.extract(child)) {
    tracee.stop = early.mapped();
    if (processes_[tracee.process].held) {
      tracee.phase = Phase::kAtRest;
    } else {
      GoOn(child, tracee, /*signal=*/0);
    }
  }
}

void Tracer::Remove(pid_t thread) {
  const auto removed = threads_.extract(thread);
  if (!removed) return;
  // A child whose parent died in the fork would have a heap that we know nothing of.
  if (removed.mapped().call && removed.mapped().clones_memory) {
    for (const auto& [orphan, stop] : unclaimed_) ::kill(orphan, SIGKILL);
  }
  const pid_t process = removed.mapped().process;
  if (std::ranges::none_of(threads_,
                           [&](auto& other) { return other.second.process == process; })) {
    processes_.erase(process);
    listener_.OnGone(process);
  }
}

}  // namespace headroom
