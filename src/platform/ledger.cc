#include "platform/ledger.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <cmath>
#include <cstddef>
#include <limits>
#include <tuple>

#include "base/hash.h"
#include "base/text.h"
#include "platform/clock.h"
#include "platform/file.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

constexpr int kLedgerVersion = 1;  // In the file's name: instances of other versions never meet.
constexpr size_t kMaxSlots = 256;

// Locks are on byte numbers, which have nothing to do with the file's content: byte N stands for
// slot N, and one beyond those for each limit's admission.
uint64_t AdmissionByte(uint64_t limit) { return kMaxSlots + limit % (1U << 30); }

bool SetByteLock(const Fd& file, uint64_t byte, int type) {
  struct flock range = LockRange(type, static_cast<off_t>(byte), 1);
  return ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

bool IsLockedByAnother(const Fd& file, uint64_t byte) {
  struct flock range = LockRange(F_WRLCK, static_cast<off_t>(byte), 1);
  return ::fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// Anyone can make files in these directories, so whatever is found there may be a trap.
Fd OpenLedger(const std::string& directory) {
  const uid_t user = ::geteuid();
  const std::string path = Concat(directory, "/ninja-headroom-", user, ".v", kLedgerVersion);
  Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  struct stat status {};
  const bool is_private = ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
                          status.st_uid == user && (status.st_mode & 077) == 0 &&
                          status.st_nlink == 1;
  return is_private ? std::move(file) : Fd();
}

uint64_t NamespaceIdentity(const char* path) {
  struct stat status {};
  return ::stat(path, &status) == 0 ? status.st_ino : 0;
}

constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();

template <class T>
std::optional<T> UnlessAbsent(double value) {
  return std::isnan(value) ? std::nullopt : std::optional(T(value));
}

}  // namespace

// As it lies in the file.
struct Ledger::Slot {
  Scope scope;
  int64_t used, yet_to_grow, waiting_size, budget;
  double published, busy, oldest_start, waiting_since, victim_cost;
  int32_t pid, working;
  uint8_t wants_alone, running_alone, evicting;
  std::array<uint8_t, 5> unused;
  uint64_t checksum;  // A read that overlaps a write can see part of each.

  uint64_t Checksum() const {
    return Hash({reinterpret_cast<const char*>(this), offsetof(Slot, checksum)});
  }

  Peer ToPeer() const {
    return {.pid = pid,
            .published = Seconds(published),
            .claim = {.used = Bytes(used),
                      .yet_to_grow = Bytes(yet_to_grow),
                      .working = working,
                      .busy = busy,
                      .oldest_start = UnlessAbsent<Seconds>(oldest_start),
                      .waiting_since = UnlessAbsent<Seconds>(waiting_since),
                      .waiting_size = Bytes(waiting_size),
                      .wants_alone = wants_alone != 0,
                      .running_alone = running_alone != 0,
                      .victim_cost = UnlessAbsent<double>(victim_cost),
                      .evicting = evicting != 0},
            .budget = Bytes(budget)};
  }
};

std::unique_ptr<Ledger> Ledger::Join(uint64_t limit_identity, const std::string& root) {
  Scope scope{.pid_namespace = NamespaceIdentity("/proc/self/ns/pid"),
              .time_namespace = NamespaceIdentity("/proc/self/ns/time"),
              .limit = limit_identity};
  KernelFile("/proc/sys/kernel/random/boot_id").Read(scope.boot);
  // Not $TMPDIR or $XDG_RUNTIME_DIR: pip and superbuilds give nested builds other ones.
  for (const char* const directory : {"/dev/shm", "/tmp"}) {
    Fd file = OpenLedger(root + directory);
    for (size_t slot = 0; file.valid() && slot < kMaxSlots; ++slot) {
      if (!SetByteLock(file, slot, F_WRLCK)) continue;
      std::unique_ptr<Ledger> peers(new Ledger(std::move(file), slot, scope));
      peers->Publish({}, Bytes());  // Over whatever a dead instance left in the slot.
      return peers;
    }
  }
  return nullptr;
}

Ledger::Ledger(Fd file, size_t slot, const Scope& scope)
    : file_(std::move(file)), slot_(slot), scope_(scope), slots_(kMaxSlots) {
  others_.reserve(kMaxSlots);
}

Ledger::~Ledger() = default;

void Ledger::Publish(const Claim& claim, Bytes budget) {
  Slot slot{.scope = scope_,
            .used = claim.used.count(),
            .yet_to_grow = claim.yet_to_grow.count(),
            .waiting_size = claim.waiting_size.count(),
            .budget = budget.count(),
            .published = MonotonicNow().count(),
            .busy = claim.busy,
            .oldest_start = claim.oldest_start.value_or(Seconds(kAbsent)).count(),
            .waiting_since = claim.waiting_since.value_or(Seconds(kAbsent)).count(),
            .victim_cost = claim.victim_cost.value_or(kAbsent),
            .pid = ::getpid(),
            .working = claim.working,
            .wants_alone = claim.wants_alone,
            .running_alone = claim.running_alone,
            .evicting = claim.evicting};
  slot.checksum = slot.Checksum();
  // On a full disk the others do not see us, and go by what is free.
  std::ignore = ::pwrite(file_.get(), &slot, sizeof slot, static_cast<off_t>(slot_ * sizeof slot));
}

std::span<const Peer> Ledger::Others() {
  bool torn = true;
  for (int attempt = 0; torn && attempt < 3; ++attempt) {
    torn = false;
    others_.clear();
    const ssize_t size = ::pread(file_.get(), slots_.data(), kMaxSlots * sizeof(Slot), 0);
    const size_t count = size > 0 ? static_cast<size_t>(size) / sizeof(Slot) : 0;
    for (size_t i = 0; i < count; ++i) {
      const Slot& slot = slots_[i];
      if (i == slot_ || slot.scope != scope_ || !IsLockedByAnother(file_, i)) continue;
      if (slot.checksum == slot.Checksum()) {
        others_.push_back(slot.ToPeer());
      } else {
        torn = true;
      }
    }
  }
  return others_;
}

Ledger::Guard Ledger::Lock() {
  // Having waited in vain once, do not wait again until the lock has been seen free.
  const auto deadline = std::chrono::steady_clock::now() + (lock_is_stuck_ ? 0ms : 100ms);
  while (!SetByteLock(file_, AdmissionByte(scope_.limit), F_WRLCK)) {
    lock_is_stuck_ = std::chrono::steady_clock::now() >= deadline;
    if (lock_is_stuck_) return Guard(nullptr);
    ::usleep(200);
  }
  lock_is_stuck_ = false;
  return Guard(this);
}

Ledger::Guard::~Guard() {
  if (holder_ == nullptr) return;
  SetByteLock(holder_->file_, AdmissionByte(holder_->scope_.limit), F_UNLCK);
}

}  // namespace headroom
