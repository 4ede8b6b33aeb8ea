#include "platform/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "base/path.h"
#include "base/text.h"
#include "platform/file.h"
#include "platform/preload.h"
#include "preload/spill_account.h"

namespace headroom {
namespace {

constexpr std::array<uint32_t, 2> kInMemory = {0x01021994, 0x858458f6};  // tmpfs and ramfs.
// NFS, CIFS, SMB2, 9p, Ceph, Lustre, GPFS and FUSE.
constexpr std::array<uint32_t, 8> kRemote = {0x6969,     0xff534d42, 0xfe534d42, 0x01021997,
                                             0x00c36400, 0x0bd00bd0, 0x47504653, 0x65735546};
constexpr uint32_t kOverlay = 0x794c7630;

template <size_t kCount>
bool IsAmong(const struct statfs& disk, const std::array<uint32_t, kCount>& types) {
  return std::count(types.begin(), types.end(), static_cast<uint32_t>(disk.f_type)) > 0;
}

Bytes FreeOn(const struct statfs& disk) {
  return Bytes(static_cast<int64_t>(disk.f_bavail * disk.f_bsize));
}

// A tenth, below which Kubernetes evicts pods, and what a job can write before we look again.
Bytes ReserveOn(const struct statfs& disk) {
  return Bytes(static_cast<int64_t>(disk.f_blocks * disk.f_bsize / 10)) + 32_MiB;
}

// An overlay does not say what lies under it. But only a disk lets go of a page that was written.
bool LetsPagesGo(const Fd& file, void* page) {
  unsigned char resident = 1;
  return ::pwrite(file.get(), "x", 1, 0) == 1 && ::fdatasync(file.get()) == 0 &&
         ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED) == 0 &&
         ::mincore(page, 1, &resident) == 0 && (resident & 1) == 0;
}

// Does with a file what the library will.
Result<> TryFileIn(const std::string& folder, bool is_overlay) {
  std::string path = folder + "/.headroom-spill-XXXXXX";
  Fd file(::open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (!file.valid()) {
    file = Fd(::mkostemp(path.data(), O_CLOEXEC));
    if (!file.valid()) return Error{Concat("cannot be written (", ErrnoText(), ')')};
    ::unlink(path.c_str());
  }
  // Holes first: without them, that length would fill the disk.
  if (::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1) != 0 ||
      ::ftruncate(file.get(), SpillAccount::kFileSize) != 0) {
    return Error{Concat("cannot hold a sparse file (", ErrnoText(), ')')};
  }
  void* const page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) return Error{Concat("cannot hold a mapped file (", ErrnoText(), ')')};
  const bool in_memory = is_overlay && !LetsPagesGo(file, page);
  ::munmap(page, 1);
  if (in_memory) return Error{"is in memory, not on a disk"};
  return {};
}

// Whether it is remote.
Result<bool> Examine(const std::string& folder, Bytes needed) {
  struct statfs disk {};
  if (::statfs(folder.c_str(), &disk) != 0) {
    return Error{Concat("cannot be opened (", ErrnoText(), ')')};
  }
  if (IsAmong(disk, kInMemory)) return Error{"is in memory, not on a disk"};
  if (FreeOn(disk) < needed + ReserveOn(disk)) {
    return Error{Concat("has ", FormatBytes(FreeOn(disk)), " free, and ",
                        FormatBytes(needed + ReserveOn(disk)),
                        " is needed to leave a tenth of the disk")};
  }
  RETURN_IF_ERROR(TryFileIn(folder, static_cast<uint32_t>(disk.f_type) == kOverlay));
  return IsAmong(disk, kRemote);
}

bool IsLimited(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur < SpillAccount::kFileSize;
}

}  // namespace

Result<std::string> ChooseSpillFolder(const std::vector<std::string>& folders, Bytes needed) {
  if (sizeof(void*) < 8) return Error{"it needs a 64-bit system"};
  if (IsLimited(RLIMIT_FSIZE)) return Error{"ulimit -f limits the size of files"};
  if (IsLimited(RLIMIT_AS)) return Error{"ulimit -v limits the address space"};
  std::optional<std::string> remote;
  std::string reasons;
  for (const std::string& folder : folders) {
    const Result<bool> is_remote = Examine(folder, needed);
    if (!is_remote.ok()) {
      reasons += Concat(reasons.empty() ? "" : "; ", folder, ' ', is_remote.error().message);
    } else if (!*is_remote) {
      return folder;
    } else if (!remote) {
      remote = folder;
    }
  }
  if (remote) return *remote;
  return Error{reasons};
}

std::vector<std::string> SpillFolders(const std::string& build_folder, const std::string& chosen) {
  if (!chosen.empty()) return {chosen.starts_with('/') ? chosen : JoinPath(build_folder, chosen)};
  std::vector<std::string> folders = {build_folder};
  for (const char* folder :
       std::initializer_list<const char*>{std::getenv("TMPDIR"), "/var/tmp", "/tmp"}) {
    if (folder == nullptr || folder[0] != '/') continue;
    if (std::count(folders.begin(), folders.end(), folder) == 0) folders.emplace_back(folder);
  }
  return folders;
}

Result<std::unique_ptr<Spill>> Spill::Create(const std::string& folder, Bytes allowance,
                                             Bytes memory) {
  std::unique_ptr<Spill> spill(new Spill);
  ASSIGN_OR_RETURN(spill->library_, InstallPreload(preload::spill));
  // This also refuses a name too long for the account.
  spill->folder_ = Fd(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!spill->folder_.valid()) return Error{Concat(folder, ": ", ErrnoText())};
  spill->shared_ = Fd(::memfd_create("headroom-spill", MFD_CLOEXEC));
  const int shared = spill->shared_.get();
  void* page = MAP_FAILED;
  if (shared >= 0 && ::ftruncate(shared, sizeof(SpillAccount)) == 0) {
    page = ::mmap(nullptr, sizeof(SpillAccount), PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
  }
  if (page == MAP_FAILED) return Error{Concat("cannot share memory with it: ", ErrnoText())};
  SpillAccount& account = *(spill->account_ = new (page) SpillAccount{});
  account.magic = SpillAccount::kMagic;
  account.allowance = std::max(allowance, Bytes()).count();
  struct statfs disk {};
  ::fstatfs(spill->folder_.get(), &disk);
  account.disk_reserve = ReserveOn(disk).count();
  spill->memory_ = memory;
  folder.copy(account.directory.data(), account.directory.size() - 1);
  return spill;
}

Spill::~Spill() {
  if (account_ != nullptr) ::munmap(account_, sizeof(SpillAccount));
}

std::string Spill::Variable() const {
  return Concat(kSpillVariable, "=/proc/", ::getpid(), "/fd/", shared_.get());
}

Bytes Spill::Measure() {
  Bytes total;
  Bytes most;
  int largest = 0;
  for (const SpillAccount::Process& process : account_->processes) {
    if (process.pid == 0 || process.file == 0) continue;
    std::array<char, 48> path{};
    std::snprintf(path.data(), path.size(), "/proc/%d/fd/%d", process.pid.load(),
                  process.file.load());
    struct stat file {};
    if (::stat(path.data(), &file) == 0 && file.st_size == SpillAccount::kFileSize) {
      const Bytes on_disk(file.st_blocks * 512);
      total += on_disk;
      if (on_disk > most) largest = process.pid;
      most = std::max(most, on_disk);
    }
  }
  // By the time that a process is known to have died of it, its file is gone and there is room.
  struct statfs disk {};
  const bool disk_is_full = ::fstatfs(folder_.get(), &disk) == 0 && FreeOn(disk) <= ReserveOn(disk);
  if (total > memory_ * kMostOnDisk) account_->error = EFBIG;
  if (total > Bytes() && disk_is_full) account_->error = ENOSPC;
  runaway_ = account_->error == EFBIG || account_->error == ENOSPC ? largest : 0;
  return total;
}

std::string Spill::Trouble() const {
  const int error = account_->error;
  if (error == 0) return "";
  const std::string why = error == ENOSPC  ? "the disk is full, but for the tenth that is kept free"
                          : error == EFBIG ? Concat("it had ", kMostOnDisk,
                                                    " times the memory on disk, which is the limit")
                                           : std::string(ErrnoText(error));
  return Concat("spilling it to ", account_->directory.data(), " failed: ", why);
}

}  // namespace headroom
