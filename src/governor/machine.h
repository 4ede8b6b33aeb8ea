// All that the governor asks of the world. RealMachine answers with processes and cgroups, and the
// simulator with arithmetic; nothing else differs between a real build and a simulated one. No
// signal, process id, error number or descriptor crosses this line.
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
#include "platform/claim.h"
#include "platform/move_progress.h"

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
  Bytes outside_budget;               // Claimed by instances that were given another budget.
  Bytes in_tmpfs;
  bool can_swap = false;
  bool may_move = false;    // The user has not forbidden putting memory on disk.
  bool group_kill = false;  // One kernel kill would end the whole build.
  bool may_hide_limit = false;
  Bytes fuse;                   // What our fuse holds, if there is one: see platform/fuse.h.
  bool fuse_has_blown = false;  // Since the last sample.
  // Our own cgroup's figures. After a kill they reveal a limit that a namespace hides.
  std::optional<Bytes> own_use;
  std::optional<Bytes> own_peak;

  // Running totals; zero where they cannot be read.
  Seconds stalled{};
  bool stalled_is_ours = false;  // `stalled` does not count strangers under other limits.
  uint64_t refaults = 0;
  uint64_t major_faults = 0;
  uint64_t kernel_kills = 0;  // Kills of the fuse are left out.
};

// What a job's processes add up to. Its parts, and any ninja inside it, are left out.
struct Usage {
  // A driver, a shell or a server's client stays below this size.
  static constexpr Bytes kLarge = 32_MiB;

  Bytes size;
  Seconds cpu{};       // Includes processes that have ended.
  Seconds user_cpu{};  // The part outside the kernel; a thrashing job gains little.
  int runnable = 0;    // Threads on a core or waiting for one.
  int in_io = 0;       // Threads that wait for a disk.
  int workers = 0;     // Large processes, leaving out those that only wait for another.
  int pieces = 0;      // How many parts the finest division would make of it.
  Bytes largest_process;
  Bytes largest_lost;  // Among the processes that have ended since the last sample.
  bool alive = true;   // False from its last process's end until the client collects it.
  bool runs_compiler = false;
  bool runs_nvcc = false;
  bool hosts_ninja = false;    // Another instance of us runs inside it.
  bool has_outsiders = false;  // It includes a compiler that a server started for it.
  bool any_stopped = false;    // A process really stands still, and was not only told to.
  MoveProgress moves;
};

// A job may be a whole build or test run, whose processes do not fit together though each would by
// itself. Such a job is *divided*: each compiler in it and each other large process becomes a
// *part*, with all that it starts, and is governed as a job that cannot be run again.
struct FoundPart {
  JobId id{};
  JobId source{};  // The job or the part that it was split from.
  std::string program;
  bool is_compiler = false;
};

struct Sample {
  Seconds time{};
  Seconds alarm_lag{};  // How late the machine's watch between samples has lately been.
  Supply supply;
  Claim others;  // The other instances, taken together.
  std::vector<FoundPart> found;
  std::vector<Usage> jobs;  // In the order asked for, and then those found.
};

enum class Action : uint8_t {
  // These leave out the job's parts.
  kPause,
  kResume,
  kPark,  // A move replaces the one before it, and Usage::moves shows how far it has got.
  kBringBack,
  kSpill,
  kKillParked,
  kDivide,          // Compilers, and processes of the order's size, become parts from now on.
  kDivideCompiler,  // Only the large processes do.
  kForgetPart,

  // These include them.
  kSuspend,  // As by Ctrl-Z.
  kContinue,
  kPassOn,  // Whatever the client itself was told to stop with.
  kInterrupt,
  kTerminate,
  kKill,
};

struct Order {
  JobId job{};
  Action action{};
  Bytes size{};
};

// What is to happen before the next sample is due, if memory in use grows by these amounts.
struct Alarm {
  Bytes sample_at_growth = Bytes::Unlimited();
  Bytes stop_at_growth = Bytes::Unlimited();  // Stops `stoppable`, until the next Alarm is set.
  Bytes sprint;                               // The growth a second that may set in at any moment.
  double crowd = 1;  // Threads that want each core, and so delay the watch.
  std::vector<JobId> stoppable;
  bool sample_at_ends = false;  // When a part among `stoppable` ends.
  Bytes fuse;                   // The size of the fuse, if one is wanted.
};

struct Launch {
  std::string_view command;
  bool console = false;       // It shares our terminal, and its output is not captured.
  bool first_to_die = false;  // The kernel should kill it, not us or our caller.
  int threads = 0;            // If not zero, tell its tool to use no more, where that is harmless.
  bool hidden_nvcc = false;   // It runs nvcc, though the command does not show that.
  bool is_descendants = false;  // Nothing is run: the job is all that this process has started.
};

// Why a command could not be started.
struct SpawnError {
  Error error;
  bool may_pass = false;  // The system is out of something that a job gives back when it ends.
};

struct Exit {
  enum class Cause : uint8_t { kOwn, kKilled, kTerminated, kInterrupted, kCrashed, kBusError };
  static constexpr int kKilledCode = 137;

  int code = 0;  // As a shell reports it.
  Cause cause = Cause::kOwn;
  bool is_direct = false;  // The cause struck its first process. Otherwise only `code` tells of it.
  Bytes peak;              // The kernel's figure, which fills in for what fell between samples.
  std::string output;
  // After a failure: the limits that make a call fail, where a cgroup's would kill.
  std::optional<MemoryLimit> allocation_limit;
  std::optional<int64_t> process_limit;
  MoveProgress moves;

  bool succeeded() const { return code == 0; }
};

// The governor's two threads.
enum class Side : uint8_t { kClient, kWatcher };

class Machine {
 public:
  virtual ~Machine() = default;

  // These may be called from either side, and never block for long.
  virtual Seconds Now() = 0;
  virtual double Cores() = 0;
  virtual void Look(std::span<const JobId> jobs, Sample& sample) = 0;
  virtual uint64_t KernelKills() = 0;  // It has already risen when the victim is collected.
  virtual void Do(const Order& order) = 0;
  // False if the machine cannot keep watch by itself, so that samples must be frequent instead.
  virtual bool SetAlarm(const Alarm& /*alarm*/) { return false; }
  virtual void Publish(const Claim& /*claim*/) {}  // To the other instances.
  virtual void Wake(Side /*side*/) {}
  virtual bool TakeSuspension() { return false; }  // Whether Ctrl-Z has come since the last call.
  virtual void Suspend() {}                        // Stops this process until it is continued.

  // The watcher sleeps in this. True if the alarm or another instance asks for a sample.
  virtual bool Doze(Seconds /*until*/) { return false; }

  // These are called only from the client's side, and may block.
  virtual bool StartWatcher(const std::function<void()>& /*watch*/) { return false; }
  virtual void JoinWatcher() {}
  // Runs `decide` while no other instance does, and tells it whether there are any.
  virtual void Exclusively(const std::function<void(bool)>& decide) { decide(false); }
  // Lowers `launch.threads` if the tool had to be given fewer.
  virtual std::optional<SpawnError> Spawn(JobId job, Launch& launch) = 0;
  // Takes in output until a job may have ended, it is woken or it is `until`. True if the client
  // has something of its own to see to.
  virtual bool Wait(Seconds until) = 0;
  virtual void DiscardOutput(JobId /*job*/) {}
  // How its command ended, once it has. It is asked no more after that.
  virtual std::optional<Exit> Collect(JobId job) = 0;
  // Whether none of its processes is left, so that nothing can still write to its outputs.
  virtual bool IsGone(JobId job) = 0;
  // The attempt is over. What is left of it may outlive us, as a server that it started should.
  virtual void Forget(JobId job) = 0;
};

}  // namespace headroom
