// Moves one job's memory to disk and back, from outside. It works in a thread of its own, so no
// call here waits for a disk or for a process. Each order replaces the last.
//
// A process never runs with a page missing or wrong: if this thread ends or the disk fails, it
// dies.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "platform/move_progress.h"
#include "platform/process_trees.h"
#include "platform/scratch_disk.h"
#include "platform/thread.h"

namespace headroom {

class Mover {
 public:
  static constexpr int kMostOnDisk = 8;  // Times the memory. Past that, a job is a runaway.

  // `memory` is how much there is for jobs.
  Mover(ScratchDisk& disk, Bytes memory);
  ~Mover();  // Kills any process that still depends on us.

  // Takes `amount` more from the processes, the largest first. Each stays still until it is back.
  void Park(std::vector<ProcessUsage> processes, Bytes amount);
  void BringBack();
  // Likewise, but they go on running, with that part of their heaps in a file.
  void Spill(std::vector<ProcessUsage> processes, Bytes amount);
  void KillParked();

  MoveProgress Progress();
  bool is_needed();             // By any process.
  bool MayHold(pid_t process);  // No other Mover could then take it.

 private:
  struct Order {
    enum class Kind : uint8_t {
      kPark,
      kBringBack,
      kSpill,
      kKillParked,
      kRecall,
      kKillSpilled,
      kEnd
    };

    Kind kind;
    std::vector<ProcessUsage> processes{};
    Bytes amount{};
  };
  class Worker;

  void Give(Order order);
  void Nudge();
  bool IsRewritingItsFile();

  ScratchDisk& disk_;
  const Bytes memory_;

  std::mutex mutex_;
  std::condition_variable ordered_;
  std::optional<Order> order_;
  MoveProgress progress_;
  std::vector<std::shared_ptr<const Fd>> spill_files_;
  std::vector<pid_t> spilled_processes_;
  Bytes kept_;     // In memory, by the last order to spill.
  Bytes dirtied_;  // By those processes, as of the last recall.
  bool is_tracing_ = false;
  bool has_ended_ = false;
  pid_t worker_id_ = 0;
  Thread thread_;
  bool has_thread_ = false;
};

// Tries it on a child of our own. The error says why memory cannot be moved here.
Result<> CheckThatMemoryMoves(ScratchDisk& disk);

}  // namespace headroom
