#pragma once

#include <sys/types.h>

#include <array>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "platform/fd.h"
#include "platform/thread.h"

namespace headroom {

// Kills the jobs when this process dies, however it dies. No job is then left stopped for good, or
// writing an output that the next build is making again. Any thread may use it.
class OrphanKiller {
 public:
  // A line in the killer's list, which is struck out when this is destroyed.
  class Entry {
   public:
    Entry() = default;
    // `new_group` says that it is for a child about to lead a group of its own.
    Entry(const std::shared_ptr<OrphanKiller>& killer, bool new_group);
    Entry(Entry&&) noexcept = default;
    Entry& operator=(Entry other) noexcept;
    ~Entry();

    explicit operator bool() const { return killer_ != nullptr; }
    // Dooms the process, any group it leads, and their descendants. Only for a child of ours may
    // `start_ticks` be left out. Safe between vfork and exec.
    void Set(pid_t pid, int64_t start_ticks = 0) const;

   private:
    std::shared_ptr<OrphanKiller> killer_;
    size_t line_ = 0;
  };

  // There is one at a time, and it lasts while it is held. Each Process and ProcessTrees holds it;
  // hold it between jobs too, or every job pays for starting it.
  static std::shared_ptr<OrphanKiller> Share();
  ~OrphanKiller();

 private:
  using Trigger = std::array<Fd, 2>;

  std::optional<size_t> TakeLine();
  bool Postpone(size_t line);
  void StartShell();

  const pid_t owner_ = ::getpid();
  std::mutex mutex_;
  pid_t pid_ = 0;
  Fd pipe_, list_;
  size_t lines_ = 0;
  std::vector<size_t> free_lines_;

  std::array<Trigger, 4> triggers_;  // For the first lines, until the shell starts.
  bool timer_is_set_ = false;
  bool stop_waiting_ = false;
  std::condition_variable ended_;
  Thread timer_;
};

}  // namespace headroom
