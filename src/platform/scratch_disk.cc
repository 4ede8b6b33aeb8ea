#include "platform/scratch_disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>

#include "base/path.h"
#include "base/text.h"
#include "platform/file.h"

namespace headroom {
namespace {

constexpr std::array<uint32_t, 2> kInMemory = {0x01021994, 0x858458f6};  // tmpfs and ramfs.
// NFS, CIFS, SMB2, 9p, Ceph, Lustre, GPFS and FUSE.
constexpr std::array<uint32_t, 8> kRemote = {0x6969,     0xff534d42, 0xfe534d42, 0x01021997,
                                             0x00c36400, 0x0bd00bd0, 0x47504653, 0x65735546};
constexpr uint32_t kOverlay = 0x794c7630;
constexpr Bytes kLeastUseful = 16_MiB;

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

Result<Fd> NewFileIn(const std::string& folder) {
  Fd file(::open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (file.valid()) return file;
  std::string path = folder + "/.headroom-XXXXXX";
  file = Fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!file.valid()) return Error{Concat("cannot be written (", ErrnoText(), ')')};
  ::unlink(path.c_str());
  return file;
}

// Does with a file what parking and spilling will.
Result<> TryFileIn(const std::string& folder, bool is_overlay) {
  ASSIGN_OR_RETURN(const Fd file, NewFileIn(folder));
  if (!PunchHole(file, 0, 1)) return Error{Concat("cannot hold a sparse file (", ErrnoText(), ')')};
  void* const page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) return Error{Concat("cannot hold a mapped file (", ErrnoText(), ')')};
  const bool in_memory = is_overlay && !LetsPagesGo(file, page);
  ::munmap(page, 1);
  if (in_memory) return Error{"is in memory, not on a disk"};
  return {};
}

// Whether it is remote.
Result<bool> ExamineFolder(const std::string& folder) {
  struct statfs disk {};
  if (::statfs(folder.c_str(), &disk) != 0) {
    return Error{Concat("cannot be opened (", ErrnoText(), ')')};
  }
  if (IsAmong(disk, kInMemory)) return Error{"is in memory, not on a disk"};
  if (FreeOn(disk) < kLeastUseful + ReserveOn(disk)) {
    return Error{Concat("has ", FormatBytes(FreeOn(disk)), " free, and ",
                        FormatBytes(kLeastUseful + ReserveOn(disk)),
                        " is needed to leave a tenth of the disk")};
  }
  RETURN_IF_ERROR(TryFileIn(folder, static_cast<uint32_t>(disk.f_type) == kOverlay));
  return IsAmong(disk, kRemote);
}

Result<std::string> ChooseFolder(const std::vector<std::string>& folders) {
  if (sizeof(void*) < 8) return Error{"it needs a 64-bit system"};
  // Passing that limit would raise a signal that ends us.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    return Error{"ulimit -f limits the size of files"};
  }
  std::optional<std::string> remote;
  std::string reasons;
  for (const std::string& folder : folders) {
    const Result<bool> is_remote = ExamineFolder(folder);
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

}  // namespace

std::vector<std::string> ScratchFolders(const std::string& build_folder,
                                        const std::string& chosen) {
  if (!chosen.empty()) return {chosen.starts_with('/') ? chosen : JoinPath(build_folder, chosen)};
  std::vector<std::string> folders = {build_folder};
  for (const char* folder :
       std::initializer_list<const char*>{std::getenv("TMPDIR"), "/var/tmp", "/tmp"}) {
    if (folder == nullptr || folder[0] != '/') continue;
    if (std::count(folders.begin(), folders.end(), folder) == 0) folders.emplace_back(folder);
  }
  return folders;
}

ScratchDisk::Turn::Turn(ScratchDisk& disk) : lock_(disk.turn_) {
  void* const pages =
      ::mmap(nullptr, 2 * kBatchSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return;
  ::madvise(pages, 2 * kBatchSize, MADV_HUGEPAGE);  // Then a batch is one piece for the disk.
  buffers_ = static_cast<char*>(pages);
}

ScratchDisk::Turn::~Turn() {
  if (buffers_ != nullptr) ::munmap(buffers_, 2 * kBatchSize);
}

Result<std::string> ScratchDisk::Folder() {
  const std::lock_guard lock(choosing_);
  if (!folder_) {
    ASSIGN_OR_RETURN(folder_, ChooseFolder(folders_));
  }
  return *folder_;
}

Result<Fd> ScratchDisk::NewFile() {
  ASSIGN_OR_RETURN(const std::string folder, Folder());
  Result<Fd> file = NewFileIn(folder);
  if (!file.ok()) return Error{Concat(folder, ' ', file.error().message)};
  return file;
}

Result<> CheckRoomOnDisk(const Fd& file, Bytes more) {
  struct statfs disk {};
  if (::fstatfs(file.get(), &disk) != 0 || FreeOn(disk) - more > ReserveOn(disk)) return {};
  return Error{"the disk is full, but for the tenth that is kept free"};
}

Bytes SizeOnDisk(const Fd& file) {
  struct stat status {};
  return Bytes(::fstat(file.get(), &status) == 0 ? int64_t{status.st_blocks} * 512 : 0);
}

Result<> WriteAt(const Fd& file, const char* bytes, size_t size, uint64_t offset) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        ::pwrite(file.get(), bytes + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) return Error{ErrnoText()};
    done += std::max<ssize_t>(count, 0);
  }
  return {};
}

Result<> ReadAt(const Fd& file, char* bytes, size_t size, uint64_t offset) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        ::pread(file.get(), bytes + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) return Error{"the file is too short"};
    if (count < 0 && errno != EINTR) return Error{ErrnoText()};
    done += std::max<ssize_t>(count, 0);
  }
  return {};
}

void ReadSoon(const Fd& file, uint64_t offset, uint64_t size) {
  constexpr uint64_t kMostAtOneAsking = 128 << 10;  // The kernel's usual window.
  for (uint64_t done = 0; done < size; done += kMostAtOneAsking) {
    ::posix_fadvise(file.get(), static_cast<off_t>(offset + done),
                    static_cast<off_t>(std::min(size - done, kMostAtOneAsking)),
                    POSIX_FADV_WILLNEED);
  }
}

bool PunchHole(const Fd& file, uint64_t offset, uint64_t size) {
  return ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                     static_cast<off_t>(offset), static_cast<off_t>(size)) == 0;
}

}  // namespace headroom
