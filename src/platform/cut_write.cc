#include "platform/cut_write.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <charconv>
#include <climits>
#include <csignal>
#include <functional>
#include <thread>

#include "base/text.h"
#include "platform/children.h"
#include "platform/clock.h"
#include "platform/directory.h"
#include "platform/proc_fs.h"
#include "platform/trace_call.h"

namespace headroom {
namespace {

// A process with SIGSTOP pending needs only a core to act on it.
constexpr Seconds kLongestWaitForStop = 50ms;
constexpr Seconds kLookAgainForStop = 100us;
constexpr int64_t kInterrupted = -512;  // ERESTARTSYS, which only a tracer sees.

uint64_t Hexadecimal(std::string_view word) {
  if (word.starts_with("0x")) word.remove_prefix(2);
  uint64_t number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number, 16);
  return number;
}

bool Await(Seconds deadline, const std::function<bool()>& has_happened) {
  while (!has_happened()) {
    if (MonotonicNow() >= deadline) return false;
    std::this_thread::sleep_for(kLookAgainForStop);
  }
  return true;
}

// The kernel shows the call that a thread is in, with its arguments, unless the thread is running.
bool HasStoppedInLargeWrite(pid_t thread, Seconds deadline) {
  const KernelFile file(Concat("/proc/", thread, "/syscall"));
  std::array<char, 256> buffer{};
  std::string_view call;
  Await(deadline, [&] { return !(call = file.Read(buffer)).starts_with("running"); });
  if (TakeNumber(call) != SYS_write) return false;
  TakeWord(call);
  TakeWord(call);
  if (Hexadecimal(TakeWord(call)) <= PIPE_BUF) return false;
  char state = 0;
  Await(deadline, [&] {
    state = StatOf(thread).value_or(ProcessStat{.state = 'X'}).state;
    return state != 'R' && state != 'D';
  });
  return state == 'T';  // A Tracer sees to one that it follows.
}

// As wait reports it. Nothing if the thread has ended.
std::optional<int> NextStopOf(pid_t thread) {
  constexpr int kOurs = WSTOPPED | __WALL | __WNOTHREAD;
  for (siginfo_t info{}; ::waitid(P_PID, thread, &info, kOurs | WEXITED | WNOWAIT) == 0;) {
    if (info.si_code != CLD_TRAPPED) {
      CollectTracee(thread);
      break;
    }
    info = {};
    ::waitid(P_PID, thread, &info, kOurs | WNOHANG);
    if (info.si_pid != 0) return info.si_status;
  }
  return std::nullopt;
}

}  // namespace

std::optional<CutWrite> CutWrite::Renew(pid_t thread) {
  const std::optional<Registers> before = Registers::Of(thread);
  std::optional<SystemCall> call = before ? before->LastCall() : std::nullopt;
  if (!call || call->number != SYS_write) return std::nullopt;
  const int64_t written = before->result();
  if (written <= 0 || static_cast<uint64_t>(written) >= call->arguments[2]) return std::nullopt;
  call->arguments[1] += written;
  call->arguments[2] -= written;
  Registers again = *before;
  again.PrepareCall(*call, before->next_instruction() - Registers::CallInstruction().size());
  return again.WriteTo(thread) ? std::optional(CutWrite(*before)) : std::nullopt;
}

void CutWrite::Conclude(pid_t thread, int64_t result) const {
  Registers after = before_;
  after.SetResult(before_.result() + std::max<int64_t>(result, 0));
  after.WriteTo(thread);
}

bool Catches(pid_t thread, int signal) {
  const std::string status = KernelFile(Concat("/proc/", thread, "/status")).ReadAll();
  std::string_view caught = std::string_view(status).substr(status.find("\nSigCgt:") + 1);
  TakeWord(caught);
  return (Hexadecimal(TakeWord(caught)) >> (signal - 1) & 1) != 0;
}

WriteMender::~WriteMender() {
  for (Task& task : tasks_) {
    if (!task.is_over) ::kill(task.thread, SIGKILL);
    task.tracer.Join();
  }
}

void WriteMender::Prepare(std::span<const pid_t> processes) {
  tasks_.remove_if([](Task& task) { return task.is_over && (task.tracer.Join(), true); });
  const Seconds deadline = MonotonicNow() + kLongestWaitForStop;
  for (const pid_t process : processes) {
    const Result<Directory> threads = Directory::Open(Concat("/proc/", process, "/task"));
    if (!threads.ok()) continue;
    for (const std::string& name : threads->List()) {
      const pid_t thread = ParseInteger<pid_t>(name).value_or(0);
      // If its write is being mended already, the SIGSTOP ends that.
      for (const Task& earlier : tasks_) {
        if (earlier.thread == thread) Await(deadline, [&] { return earlier.is_over.load(); });
      }
      if (thread == 0 || !HasStoppedInLargeWrite(thread, deadline)) continue;
      Task& task = tasks_.emplace_back();
      task.thread = thread;
      if (!task.tracer.Start([&task] { Mend(task), task.is_over = true; })) task.is_over = true;
      Await(MonotonicNow() + kLongestWaitForStop, [&] { return task.is_ready || task.is_over; });
    }
  }
}

void WriteMender::Mend(Task& task) {
  const pid_t thread = task.thread;
  // Should we die in between, it would be told of the second write alone.
  if (Trace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) != 0) return;
  Trace(PTRACE_INTERRUPT, thread);
  std::optional<int> stop = NextStopOf(thread);
  std::optional<CutWrite> write = stop ? CutWrite::Renew(thread) : std::nullopt;
  task.is_ready = write.has_value();
  for (bool is_inside = false; stop; stop = NextStopOf(thread)) {
    const int signal = *stop >> 8 == 0 && *stop != kCallStop ? *stop : 0;
    if (write && *stop == kCallStop && std::exchange(is_inside, !is_inside)) {
      const std::optional<Registers> now = Registers::Of(thread);
      const int64_t result = now ? now->result() : 0;
      write->Conclude(thread, result);
      // A tracee is interrupted even by signals that it ignores.
      write = result > 0 || result == kInterrupted ? CutWrite::Renew(thread) : std::nullopt;
    } else if (write && (signal == SIGSTOP || (signal != 0 && Catches(thread, signal)))) {
      std::exchange(write, std::nullopt)->Conclude(thread, 0);
    }
    if (!write && Trace(PTRACE_DETACH, thread, 0, signal) == 0) return;
    Trace(IsGroupStop(*stop) ? PTRACE_LISTEN : PTRACE_SYSCALL, thread, 0, signal);
  }
}

}  // namespace headroom
