// How a build is told what memory it may use, and what it reports about that memory.
// Sizes are in bytes and times in seconds. Views last only for the call that passes them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

// A number of bytes, or a share in (0, 1]. With both zero, nothing is set.
struct MemoryAmount {
  int64_t bytes = 0;
  double share = 0;
};

struct PoolMemory {
  std::string pool;
  MemoryAmount amount;         // A share is of the budget, and follows it as it changes.
  std::string origin;          // Named in errors, such as "--pool-memory".
  bool may_be_absent = false;  // It was meant for a build above this one, with pools of its own.
};

struct MemorySettings {
  bool enabled = true;  // When false, jobs are scheduled as stock Ninja schedules them.
  MemoryAmount budget;  // For all jobs. A share is of the limit. Unset: whatever is available.
  std::string budget_origin = "the budget";  // Named in messages, such as "NINJA_MEMORY".
  std::vector<PoolMemory> pools;
  std::string profile;        // A file written by `-t memory --export`.
  bool isolate = false;       // Run jobs in a child cgroup that has the budget as a hard limit.
  bool explain = false;       // Report each decision to OnMemoryDecision.
  bool spill = true;          // Memory that does not fit is parked or spilled to a file,
  std::string spill_folder;   // in this folder. Empty: the first of the usual ones that will do.
  std::string guard_program;  // Has no effect: the processes of any job are governed one by one.
};

struct MemoryLimit {
  int64_t bytes = 0;        // Zero when no limit can be found.
  std::string source;       // Such as "/sys/fs/cgroup/memory.max" or "NINJA_MEMORY".
  bool is_machine = false;  // It is the machine's own memory, so no setting raises it.
};

struct RunningJob {
  uint32_t id = 0;  // The same in every event about this edge.
  std::string_view output;
  double age = 0;
  int64_t bytes = 0;
  bool paused = false;
  int64_t spilled_bytes = 0;    // On disk, besides `bytes`.
  double computed_seconds = 0;  // Processor time outside the kernel, which shows its progress.
  bool hosts_build = false;     // A build inside it reports for itself. `bytes` leaves that out.
  int64_t parked_bytes = 0;     // On disk, besides `bytes`, while it is paused.
};

// Reported at least once a second while jobs run, and more often while memory is short.
struct MemoryStatus {
  int64_t used_bytes = 0;    // By this build's jobs.
  int64_t budget_bytes = 0;  // What they could use in all, given what others hold. Zero: unknown.
  int64_t limit_bytes = 0;
  int waiting = 0;  // Ready jobs that `-j` would start but memory holds back.
  std::span<const RunningJob> running;
  int64_t other_builds_bytes = 0;  // What the jobs of other builds hold under the same limit.
  double cores = 1;
  int64_t driver_bytes = 0;  // What make, pip and all else but jobs hold under a cgroup's limit.
};

// An attempt that did not count. The job runs again.
struct Setback {
  enum class Next : uint8_t {
    kWhenThereIsRoom,
    kAlone,
    kWithFewerThreads,  // Alone, and working on no more than `threads` parts at once.
  };

  uint32_t id = 0;
  std::string_view output;
  // Completes "OUTPUT ...", such as "was killed by the kernel for lack of memory".
  std::string_view what_happened;
  bool surely_memory = true;  // When false, wording must not blame memory.
  int64_t reached_bytes = 0;
  double lost_seconds = 0;
  Next next = Next::kWhenThereIsRoom;
  int threads = 0;
  bool is_nvcc = true;   // When false, `threads` is of another tool, or of the job's processes.
  bool guarded = false;  // Never set: no job is run again for that.
};

// A job that ran out of memory, and that no rerun can help. Its edge fails.
struct Shortfall {
  std::string output;
  std::string what_happened;  // As in Setback.
  int64_t reached_bytes = 0;
  int64_t others_bytes = 0;  // What other processes held of the limit.
  MemoryLimit limit;
  bool ran_alone = true;      // False for an edge that may not be rerun, such as a console job.
  bool filled_it = true;      // When false, it need not be too large: others held the memory.
  int64_t tmpfs_bytes = 0;    // The part of `others_bytes` that was files in a tmpfs.
  std::string spill_trouble;  // Why spilling it was no help, as a clause; or empty.
};

// A job that is larger than the memory, and goes on with part of its heap in a file.
struct Spilling {
  uint32_t id = 0;
  std::string_view output;
  int64_t bytes = 0;
  bool lower_bound = false;  // It has never been seen to finish, and may need more.
  MemoryLimit limit;
  std::string folder;
};

// One that has finished that way.
struct SpilledJob {
  std::string output;
  int64_t peak_bytes = 0;    // In memory and on disk together.
  int64_t enough_bytes = 0;  // The limit under which it would have fitted.
};

// What one successful or failed attempt used.
struct JobMemory {
  int64_t peak_bytes = 0;     // Zero when unknown, as for a client whose compiler runs elsewhere.
  int threads = 0;            // The thread count that the peak belongs to, if its tool has one.
  int64_t mean_bytes = 0;     // Its size, averaged over `work_seconds`.
  double work_seconds = 0;    // Its run time, less pauses and waits for a core.
  double waited_seconds = 0;  // How long memory held it back.
  bool guarded = false;       // Its processes were governed one by one. The peak is the largest's.
  double spread = 0;          // By what share its peaks in recent builds were higher.
  std::string curve{};        // Its size over its life, as .ninja_log spells it; empty if unknown.
};

struct MemorySummary {
  bool mattered = false;  // Memory held a job back, or cost one an attempt.
  int64_t peak_bytes = 0;
  MemoryLimit limit;
  int evictions = 0;
  int reruns = 0;  // After being ended by something else.
  double lost_seconds = 0;
  std::string heaviest_output;
  int64_t heaviest_bytes = 0;
  std::vector<Shortfall> shortfalls;  // Shown last, since pip shows only the last lines.
  std::vector<SpilledJob> spilled;
  int parked = 0;           // Jobs that waited with memory on disk, and then went on.
  int64_t moved_bytes = 0;  // To disk, by parking and spilling.
  // A job that cannot be run again has failed, and this part of it had been paused for so long
  // that it may have missed a deadline. Empty otherwise.
  std::string long_paused;
  double long_paused_seconds = 0;
};

class MemoryListener {
 public:
  virtual ~MemoryListener() = default;

  virtual void OnMemoryStatus(const MemoryStatus& /*status*/) {}
  // We ended the job to make room, since it could not be parked.
  virtual void OnEvicted(const Setback& /*setback*/) {}
  // The job died, perhaps for lack of memory, or could not fit alone as it was.
  virtual void OnRetried(const Setback& /*setback*/) {}
  // A decision and its numbers, such as "start a.o: expects 300 MiB, room 1.2 GiB".
  virtual void OnMemoryDecision(std::string_view /*text*/) {}
  // Something asked for cannot be had, such as isolation, and the build goes on without it.
  virtual void OnMemoryWarning(std::string_view /*text*/) {}
  // At the very end of each round that ran commands.
  virtual void OnMemorySummary(const MemorySummary& /*summary*/) {}
  virtual void OnSpilling(const Spilling& /*job*/) {}
};

}  // namespace headroom
