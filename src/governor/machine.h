// All that the governor asks of the world. RealMachine answers with processes and cgroups, and the
// simulator with arithmetic; nothing else differs between a real build and a simulated one.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "engine/memory_events.h"
#include "governor/division.h"
#include "platform/ledger.h"
#include "platform/mover.h"
#include "platform/poller.h"
#include "platform/process_trees.h"

namespace headroom {

// The client's choice. Jobs with near numbers are taken to be alike, as a manifest's are.
enum class JobId : uint32_t {};

// What the system reports about the tightest limit.
struct Supply {
  Bytes headroom = Bytes::Unlimited();
  Bytes limit = Bytes::Unlimited();
  std::string_view limit_source;  // Lives as long as the machine.
  bool is_machine = false;
  Bytes budget = Bytes::Unlimited();  // The user's.
  Bytes outside_budget;  // What those of the other instances claim that have another budget.
  Bytes in_tmpfs;
  bool can_swap = false;
  bool may_move = false;    // The user has not forbidden putting memory on disk.
  bool group_kill = false;  // One kernel kill would end the whole build.
  bool may_hide_limit = false;
  Bytes fuse;                   // What ours holds, if there is one: see platform/fuse.h.
  bool fuse_has_blown = false;  // Since the last sample.
  // Of our own cgroup. After a kill they reveal a limit that a namespace hides.
  std::optional<Bytes> own_use;
  std::optional<Bytes> own_peak;

  // Running totals; zero where they cannot be read.
  Seconds stalled{};
  bool stalled_is_ours = false;  // It does not count strangers under other limits.
  uint64_t refaults = 0;
  uint64_t major_faults = 0;
  uint64_t kernel_kills = 0;  // But for those of the fuse.
};

struct Usage : TreeUsage {
  bool alive = true;  // False from its last process's end until the client collects it.
  bool hosts_ninja =
      false;  // Another instance of us runs inside it. What that governs is left out.
  MoveProgress moves;
};

// Processes of a job that are a job of their own from now on: see division.h.
struct FoundPart {
  JobId id{};
  JobId source{};  // The job or the part that they belonged to.
  std::string program;
};

struct Sample {
  Seconds now{};
  Supply supply;
  Claim others;  // The other instances, taken together.
  std::vector<FoundPart> found;
  std::vector<Usage> jobs;  // In the order asked for, and then those found.
};

// What is to happen before the next sample is due, if memory in use grows by these amounts.
struct Alarm {
  Bytes sample_at_growth = Bytes::Unlimited();
  Bytes stop_at_growth = Bytes::Unlimited();  // The `stoppable` jobs, until the next Alarm is set.
  Bytes sprint;                               // A second: the growth that may set in at any moment.
  std::vector<JobId> stoppable;
  bool sample_at_ends = false;  // Of those of them that are parts.
  Bytes fuse;                   // Its size, if one is wanted.
};

struct Launch {
  std::string_view command;
  bool console = false;       // It shares our terminal, and its output is not captured.
  bool first_to_die = false;  // The kernel should kill it, not us or our caller.
  int threads = 0;            // If not zero, tell its tool to use no more, where that is harmless.
  bool hidden_nvcc = false;   // It runs nvcc, though the command does not show that.
  bool is_descendants = false;  // Nothing is run: the job is all that this process has started.
};

enum class Move : uint8_t { kPark, kBringBack, kSpill, kKillParked };

struct Exit {
  int code = 0;
  int signal = 0;  // If not zero, what killed it.
  Bytes peak;      // The kernel's figure, which fills in for what fell between samples.
  std::string output;
  // After a failure: the limits that make a call fail, where a cgroup's would kill.
  std::optional<MemoryLimit> allocation_limit;
  std::optional<int64_t> process_limit;
  MoveProgress moves;

  bool succeeded() const { return code == 0 && signal == 0; }
};

class Machine {
 public:
  virtual ~Machine() = default;

  // These may be called from either of the governor's threads, and never block for long.
  virtual Seconds Now() = 0;
  virtual double Cores() = 0;
  virtual void Look(std::span<const JobId> jobs, Sample& sample) = 0;
  virtual uint64_t KernelKills() = 0;  // It has already risen when the victim is collected.
  virtual void Signal(JobId job, int signal) = 0;  // With its parts.
  virtual void Pause(JobId job) = 0;               // Without them.
  virtual void Resume(JobId job) = 0;
  // From now on, samples list its new parts. Each must be let go once it has ended, or its job has.
  virtual void Divide(JobId job, Division division) = 0;
  virtual void ForgetPart(JobId part) = 0;
  // False if the machine cannot keep watch by itself, so that samples must be frequent instead.
  virtual bool SetAlarm(const Alarm& /*alarm*/) { return false; }
  // Adds what becomes ready when the alarm or another instance asks for a sample.
  virtual void AddBells(Poller& /*poller*/) {}
  // Only gives the order, in place of any before it. Usage::moves then shows how far it has got.
  virtual void MoveMemory(JobId job, Move move, Bytes amount) = 0;
  // Tells the other instances.
  virtual void Publish(const Claim& /*claim*/) {}
  // Stops this process as Ctrl-Z would, until it is continued.
  virtual void Suspend() {}

  // These are called only from the client's thread, and may block.
  // Runs `decide` while no other instance does, and tells it whether there are any.
  virtual void Exclusively(const std::function<void(bool)>& decide) { decide(false); }
  // Zero, or the errno that prevented it. Lowers `launch.threads` if the tool had to be given
  // fewer.
  virtual int Spawn(JobId job, Launch& launch) = 0;
  // Takes in output until a job may have ended, a descriptor in `wakers` is readable, a signal
  // handler has run or it is `until`. Returns the position of the first such descriptor, if any.
  virtual std::optional<size_t> Wait(Seconds until, std::span<const int> wakers) = 0;
  // Stops waiting for the job's output to close.
  virtual void CloseOutput(JobId /*job*/) {}
  // How its command ended, once it has. It is asked no more after that.
  virtual std::optional<Exit> Collect(JobId job) = 0;
  // Whether none of its processes is left, so that nothing can still write to its outputs.
  virtual bool IsGone(JobId job) = 0;
  // The attempt is over. What is left of it may outlive us, as a server that it started should.
  virtual void Forget(JobId job) = 0;
};

}  // namespace headroom
