// Holds processes still with ptrace, and follows the system calls of those that need it. The kernel
// binds a tracee to one thread, so a Tracer is used only by the thread that made it, and that
// thread starts no process.
//
// A thread is *at rest* in the stop that PTRACE_INTERRUPT gives: outside any call, with no signal
// half delivered. Only there are its registers changed.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "base/duration.h"
#include "base/result.h"
#include "platform/cut_write.h"
#include "platform/registers.h"

namespace headroom {

class Tracer {
 public:
  // A *process* here is all the threads that share one memory, and goes by the first one's pid.
  // None of these may call the tracer back.
  class Listener {
   public:
    virtual ~Listener() = default;

    enum class Answer : uint8_t {
      kLetThrough,
      kPutOff,    // The process is held, and the thread then makes the call again.
      kTakeOver,  // The process is held, and the listener then sets the result.
    };
    virtual Answer OnCall(pid_t process, pid_t thread, const SystemCall& call) = 0;
    // Of a call that was let through. True takes it over after all.
    virtual bool OnResult(pid_t process, pid_t thread, const SystemCall& call, int64_t result) = 0;
    virtual void OnFork(pid_t process, pid_t child) = 0;  // The child is followed too.
    virtual void OnGone(pid_t process) = 0;               // It has ended, or called exec.
  };

  explicit Tracer(Listener& listener) : listener_(listener) {}

  // Brings every thread to rest. From then on the process dies if this thread does, until it is
  // let go. If that fails, the caller must still let it go. The error is empty where another try
  // may succeed.
  Result<> Hold(pid_t process);
  // It goes on as it was, stopped or running, and is no longer traced unless it is followed.
  void LetGo(pid_t process);
  // For a process that is held: from now on the listener hears of its calls.
  void Follow(pid_t process);
  bool CanFollow(pid_t process) const;
  void Kill(pid_t process);

  // One that is at rest, or zero.
  pid_t ThreadOf(pid_t process) const;
  // The process that `pid` is a part of: itself, but for a followed process's vfork child.
  pid_t ProcessOf(pid_t pid) const;
  bool is_idle() const { return threads_.empty(); }

  // Has a thread of a held process make the call that its registers are ready for.
  bool RunCall(pid_t thread);
  bool ReturnToRest(pid_t thread);  // After such calls.

  // Deals with one stop or end of a tracee. False if there was none, or a signal came first.
  bool Attend(bool wait);

 private:
  enum class Phase : uint8_t { kRunning, kAtRest, kDriven, kDrivenToStop };

  struct Tracee {
    pid_t process = 0;
    Phase phase = Phase::kRunning;
    int stop = 0;           // The last one, as wait reports it.
    bool in_vfork = false;  // It cannot stop, nor run before its child has left the memory.
    bool clones_memory = false;
    std::optional<SystemCall> call;     // That it is in.
    std::optional<CutWrite> cut_write;  // Its next call is the rest of that.
    Listener::Answer answer = Listener::Answer::kLetThrough;
  };

  struct TracedProcess {
    bool held = false;
    bool followed = false;
  };

  Result<bool> SeizeNewThreads(pid_t process);
  bool IsAtRest(pid_t process) const;
  void DropZombies(pid_t process);
  void SetOptions(pid_t process);
  std::optional<int> Drive(pid_t thread, bool to_call);

  void OnStop(pid_t thread, Tracee& tracee);
  void OnCallStop(pid_t thread, Tracee& tracee);
  void OnClone(pid_t thread, Tracee& parent);
  void GoOn(pid_t thread, Tracee& tracee, int signal);
  static void KeepWriteWhole(pid_t thread, Tracee& tracee, int signal);
  void Remove(pid_t thread);

  Listener& listener_;
  std::map<pid_t, Tracee> threads_;
  std::map<pid_t, TracedProcess> processes_;
  std::map<pid_t, int> unclaimed_;  // New threads that stopped before their parents reported them.
};

// Whether the call makes a process with a copy of the caller's memory.
bool IsFork(pid_t thread, const SystemCall& call);

}  // namespace headroom
