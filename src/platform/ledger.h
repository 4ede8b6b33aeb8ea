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
#include "platform/claim.h"
#include "platform/fd.h"

namespace headroom {

struct Peer {
  pid_t pid = 0;        // In our pid namespace; zero if it has none there.
  Seconds published{};  // Falls behind when the instance is suspended.
  Claim claim;
  Bytes budget;  // The user's, or zero.
};

// The ledger through which the instances under one limit, nested or unrelated, share it. It is a
// file that only this user can open. An instance holds a lock on its slot, so the slot is void the
// moment the instance dies.
class Ledger {
 public:
  // Keeps other instances from taking the lock while it lives.
  class [[nodiscard]] Turn {
   public:
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    friend class Ledger;
    explicit Turn(Ledger* holder) : holder_(holder) {}
    Ledger* holder_;
  };

  // Joins those with the same user, boot and Sensor::LimitIdentity(). Null if no
  // ledger can be had safely. `root` is put before "/dev/shm" and "/tmp".
  static std::unique_ptr<Ledger> Join(uint64_t limit_identity, const std::string& root = "");
  ~Ledger();

  void Publish(const Claim& claim, Bytes budget);

  // Wakes the instances that listen, since it may be their turn.
  void Ring() const;
  // From the first call on, bell() is readable after any Ring, until the next call of Others.
  void Listen();
  int bell() const { return bell_.get(); }

  // The other live instances. Valid until the next call.
  std::span<const Peer> Others();

  // Makes reading, admitting and publishing one step. The holder may have been suspended, so after
  // a short wait this goes on without the lock.
  Turn Lock();

 private:
  struct Scope {
    std::array<char, 40> boot{};
    uint64_t limit = 0;
    bool operator==(const Scope&) const = default;
  };
  struct Slot;
  Ledger(Fd file, size_t slot, const Scope& scope);

  Fd file_;
  Fd bell_;
  size_t slot_;
  Scope scope_;
  uint64_t pid_namespace_;
  Seconds clock_shift_;  // Of our time namespace. The file has the machine's own time.
  bool lock_is_stuck_ = false;
  std::vector<Slot> slots_;
  std::vector<Peer> others_;
};

}  // namespace headroom
