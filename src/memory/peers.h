#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "os/fd.h"

namespace headroom {

// What one instance tells the others. Moments are CLOCK_MONOTONIC, as is std::chrono::steady_clock.
struct PeerState {
  Bytes used;         // By its jobs.
  Bytes yet_to_grow;  // What its jobs are expected to add.
  int working_jobs = 0;
  double busy_cores = 0;
  std::optional<Seconds> oldest_job_start;  // Among the working ones.
  std::optional<Seconds> waiting_since;     // Since when a job has been held back.
  Bytes waiting_size;                       // That job's estimate.
  bool wants_alone = false;                 // That job must run with nothing beside it.
  bool running_alone = false;
  std::optional<double> victim_score;  // Of the job that it would evict first.
  bool evicting = false;
  Bytes budget;  // The user's, or zero.

  bool operator==(const PeerState&) const = default;
};

struct Peer {
  pid_t pid = 0;
  Seconds published{};  // Falls behind when the instance is suspended.
  PeerState state;
};

// The ledger through which the instances under one limit, nested or unrelated, share it. It is a
// file that only this user can open. An instance holds a lock on its slot, so the slot is void the
// moment the instance dies.
class Peers {
 public:
  // Keeps other instances from taking the lock while it lives.
  class [[nodiscard]] Guard {
   public:
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

   private:
    friend class Peers;
    explicit Guard(Peers* holder) : holder_(holder) {}
    Peers* holder_;
  };

  // Joins those with the same user, boot, pid namespace and Sensor::LimitIdentity(). Null if no
  // ledger can be had safely. `root` is put before "/dev/shm" and "/tmp".
  static std::unique_ptr<Peers> Join(uint64_t limit_identity, const std::string& root = "");
  ~Peers();

  void Publish(const PeerState& state);

  // The other live instances. Valid until the next call.
  std::span<const Peer> Others();

  // Makes reading, admitting and publishing one step. The holder may have been suspended, so after
  // a short wait this goes on without the lock.
  Guard Lock();

 private:
  struct Scope {
    std::array<char, 40> boot{};
    uint64_t pid_namespace = 0;
    uint64_t time_namespace = 0;
    uint64_t limit = 0;
    bool operator==(const Scope&) const = default;
  };
  struct Slot;
  Peers(Fd file, size_t slot, const Scope& scope);

  Fd file_;
  size_t slot_;
  Scope scope_;
  bool lock_is_stuck_ = false;
  std::vector<Slot> slots_;
  std::vector<Peer> others_;
};

}  // namespace headroom
