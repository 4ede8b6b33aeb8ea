#include "platform/ledger.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <limits>
#include <set>
#include <tuple>

#include "base/hash.h"
#include "base/text.h"
#include "platform/clock.h"
#include "platform/file.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

// Releases that share a container must meet, or they get each other killed. So this name, the
// locks and the layout of a slot stay as they are. A new field takes unused bytes, in which zero
// means that the writer did not know of it.
constexpr std::string_view kLedgerName = "ninja-headroom.v2-";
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

// The kernel names the holder of an old-style lock in the pid namespace of whoever asks. Each
// instance holds one, on a byte beyond all the others, for that alone.
struct flock PidLock(size_t slot) {
  return LockRange(F_WRLCK, static_cast<off_t>(2 * kMaxSlots + (1U << 30) + slot), 1);
}

pid_t PidOfHolder(const Fd& file, size_t slot) {
  struct flock range = PidLock(slot);
  const bool held = ::fcntl(file.get(), F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  return held ? std::max(range.l_pid, 0) : 0;
}

bool IsPrivate(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == ::geteuid() && (status.st_mode & 077) == 0 &&
         status.st_nlink == 1;
}

Fd OpenIfPrivate(int directory, const char* name) {
  struct stat status {};
  if (::fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !IsPrivate(status)) {
    return Fd();
  }
  Fd file(::openat(directory, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return ::fstat(file.get(), &status) == 0 && IsPrivate(status) ? std::move(file) : Fd();
}

// Anyone can make files in these directories, so a name proves nothing and none can be reserved.
// The ledgers are numbered, and ours is the one that we own. If there is none, it gets the first
// free number, at which instances that start together all arrive.
Fd OpenLedger(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(path.c_str()), ::closedir);
  if (!listing) return Fd();
  const int directory = ::dirfd(listing.get());
  std::set<std::string> names;
  while (const dirent* const entry = ::readdir(listing.get())) {
    if (std::string_view(entry->d_name).starts_with(kLedgerName)) names.insert(entry->d_name);
  }
  for (const std::string& name : names) {
    if (Fd file = OpenIfPrivate(directory, name.c_str()); file.valid()) return file;
  }
  for (uint64_t number = 0;; ++number) {
    const std::string name = Concat(kLedgerName, number);
    const bool made =
        Fd(::openat(directory, name.c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0600)).valid();
    if (!made && errno != EEXIST) return Fd();
    if (Fd file = OpenIfPrivate(directory, name.c_str()); file.valid()) return file;
    if (!made) continue;
    ::unlinkat(directory, name.c_str(), 0);  // This file system keeps nothing private.
    return Fd();
  }
}

uint64_t PidNamespace() {
  struct stat status {};
  return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

Seconds ClockShift() {
  const std::string offsets = KernelFile("/proc/self/timens_offsets").ReadAll();
  std::string_view text = offsets;  // It starts "monotonic SECONDS NANOSECONDS".
  TakeWord(text);
  const std::chrono::seconds whole(ParseInteger<int64_t>(TakeWord(text)).value_or(0));
  return Seconds(whole) + std::chrono::nanoseconds(TakeNumber(text).value_or(0));
}

constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();

template <class T>
std::optional<T> UnlessAbsent(double value) {
  return std::isnan(value) ? std::nullopt : std::optional(T(value));
}

template <class T>
void KeepLeast(std::optional<T>& least, const std::optional<T>& other) {
  if (other && (!least || *other < *least)) least = other;
}

}  // namespace

void Claim::Add(const Claim& other) {
  used += other.used;
  yet_to_grow += other.yet_to_grow;
  working += other.working;
  busy += other.busy;
  running_alone |= other.running_alone;
  evicting |= other.evicting;
  wanted += other.wanted;
  KeepLeast(oldest_start, other.oldest_start);
  KeepLeast(victim_cost, other.victim_cost);
  KeepLeast(waiting_since, other.waiting_since);
  if (other.waiting_since && waiting_since == other.waiting_since) {
    waiting_size = other.waiting_size;
    wants_alone = other.wants_alone;
  }
}

// As it lies in the file.
struct Ledger::Slot {
  Scope scope;
  uint64_t pid_namespace;
  int64_t used, yet_to_grow, waiting_size, budget;
  double published, busy, oldest_start, waiting_since, victim_cost;
  int32_t pid, working;
  uint8_t wants_alone, running_alone, evicting;
  uint8_t unused;
  uint32_t wanted_kib;
  uint64_t checksum;  // A read that overlaps a write can see part of each.

  uint64_t Checksum() const {
    static_assert(sizeof(Slot) == 152 && offsetof(Slot, pid) == 128, "other releases read this");
    return Hash({reinterpret_cast<const char*>(this), offsetof(Slot, checksum)});
  }

  Peer ToPeer(Seconds shift) const {
    return {.pid = pid,
            .published = Seconds(published) + shift,
            .claim = {.used = Bytes(used),
                      .yet_to_grow = Bytes(yet_to_grow),
                      .working = working,
                      .busy = busy,
                      .oldest_start = UnlessAbsent<Seconds>(oldest_start + shift.count()),
                      .waiting_since = UnlessAbsent<Seconds>(waiting_since + shift.count()),
                      .waiting_size = Bytes(waiting_size),
                      .wants_alone = wants_alone != 0,
                      .running_alone = running_alone != 0,
                      .victim_cost = UnlessAbsent<double>(victim_cost),
                      .evicting = evicting != 0,
                      .wanted = 1_KiB * int64_t{wanted_kib}},
            .budget = Bytes(budget)};
  }
};

std::unique_ptr<Ledger> Ledger::Join(uint64_t limit_identity, const std::string& root) {
  Scope scope{.limit = limit_identity};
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
    : file_(std::move(file)),
      slot_(slot),
      scope_(scope),
      pid_namespace_(PidNamespace()),
      clock_shift_(ClockShift()),
      slots_(kMaxSlots) {
  struct flock range = PidLock(slot);
  ::fcntl(file_.get(), F_SETLK, &range);
  others_.reserve(kMaxSlots);
}

Ledger::~Ledger() = default;

void Ledger::Publish(const Claim& claim, Bytes budget) {
  const auto moment = [this](std::optional<Seconds> ours) {
    return ours ? (*ours - clock_shift_).count() : kAbsent;
  };
  Slot slot{.scope = scope_,
            .pid_namespace = pid_namespace_,
            .used = claim.used.count(),
            .yet_to_grow = claim.yet_to_grow.count(),
            .waiting_size = claim.waiting_size.count(),
            .budget = budget.count(),
            .published = moment(MonotonicNow()),
            .busy = claim.busy,
            .oldest_start = moment(claim.oldest_start),
            .waiting_since = moment(claim.waiting_since),
            .victim_cost = claim.victim_cost.value_or(kAbsent),
            .pid = ::getpid(),
            .working = claim.working,
            .wants_alone = claim.wants_alone,
            .running_alone = claim.running_alone,
            .evicting = claim.evicting,
            .wanted_kib =
                static_cast<uint32_t>(std::min<int64_t>(claim.wanted.count() >> 10, UINT32_MAX))};
  slot.checksum = slot.Checksum();
  // On a full disk the others do not see us, and go by what is free.
  std::ignore = ::pwrite(file_.get(), &slot, sizeof slot, static_cast<off_t>(slot_ * sizeof slot));
}

// Of all that is done to the file, only this changes its attributes.
void Ledger::Ring() const { ::futimens(file_.get(), nullptr); }

void Ledger::Listen() {
  if (bell_.valid()) return;
  bell_ = Fd(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  ::inotify_add_watch(bell_.get(), Concat("/proc/self/fd/", file_.get()).c_str(), IN_ATTRIB);
}

std::span<const Peer> Ledger::Others() {
  if (std::array<char, 256> events{}; bell_.valid()) {
    std::ignore = ::read(bell_.get(), events.data(), events.size());
  }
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
        others_.push_back(slot.ToPeer(clock_shift_));
        if (slot.pid_namespace != pid_namespace_) others_.back().pid = PidOfHolder(file_, i);
      } else {
        torn = true;
      }
    }
  }
  return others_;
}

Ledger::Turn Ledger::Lock() {
  // Having waited in vain once, do not wait again until the lock has been seen free.
  const auto deadline = std::chrono::steady_clock::now() + (lock_is_stuck_ ? 0ms : 100ms);
  while (!SetByteLock(file_, AdmissionByte(scope_.limit), F_WRLCK)) {
    lock_is_stuck_ = std::chrono::steady_clock::now() >= deadline;
    if (lock_is_stuck_) return Turn(nullptr);
    ::usleep(200);
  }
  lock_is_stuck_ = false;
  return Turn(this);
}

Ledger::Turn::~Turn() {
  if (holder_ == nullptr) return;
  SetByteLock(holder_->file_, AdmissionByte(holder_->scope_.limit), F_UNLCK);
}

}  // namespace headroom
