#include "platform/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/text.h"

namespace headroom {
namespace {

// Below this, copying a file costs less than setting up and tearing down a mapping.
constexpr uint64_t kSmallestMappedFile = 256 << 10;
// Stops a read of something endless, such as /dev/zero. A larger regular file is always mapped.
constexpr size_t kLargestCopiedFile = size_t{1} << 30;

Timestamp ToTimestamp(const timespec& time) {
  // Some packagers date files to the epoch, which must not read as "missing".
  if (time.tv_sec == 0) return 1;
  // Unsigned, so that dates beyond the year 2262 wrap as they do in Ninja.
  return static_cast<Timestamp>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 +
                                static_cast<uint64_t>(time.tv_nsec));
}

}  // namespace

void Fd::Close(int fd) { ::close(fd); }  // Never retried: Linux frees it even on EINTR.

FileInfo FileInfo::From(const struct stat& status) {
  return {.inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .mtime = ToTimestamp(status.st_mtim),
          .ctime = ToTimestamp(status.st_ctim),
          .mode = status.st_mode};
}

bool FileInfo::IsRegular() const { return S_ISREG(mode); }
bool FileInfo::IsDirectory() const { return S_ISDIR(mode); }
bool FileInfo::IsLink() const { return S_ISLNK(mode); }

void FileContents::Release::operator()(char* bytes) const {
  if (mapped_size == 0) {
    std::free(bytes);
  } else {
    ::munmap(bytes, mapped_size);
  }
}

Result<FileContents> FileContents::ReadUpTo(int fd, Bytes most) {
  return Load(fd, most, /*may_map=*/false);
}

Result<FileContents> FileContents::Map(int fd, Bytes most) {
  return Load(fd, most, /*may_map=*/true);
}

Result<FileContents> FileContents::Load(int fd, Bytes most, bool may_map) {
  struct stat status;
  if (::fstat(fd, &status) != 0) return Error{ErrnoText()};
  FileContents contents;
  contents.info_ = FileInfo::From(status);
  const uint64_t size = contents.info_.IsRegular() ? contents.info_.size : 0;
  if (std::cmp_greater(size, most.count())) return LargerThan(most);
  if (!contents.info_.IsRegular()) most = std::min(most, kLargest);  // It may never end.
  const bool maps = size >= (may_map ? kSmallestMappedFile : kLargestCopiedFile);
  if (!maps || !contents.MapPages(fd)) RETURN_IF_ERROR(contents.Copy(fd, most));
  return contents;
}

// The file is laid over a slightly larger run of zero pages, so that there is a place for the NUL
// even when it ends on a page boundary. Storing the NUL makes the last page our own copy, which
// no later append can change.
bool FileContents::MapPages(int fd) {
  const size_t size = info_.size;
  void* const area = ::mmap(nullptr, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED) return false;
  bytes_ = {static_cast<char*>(area), Release{size + 1}};
  constexpr int kFlags = MAP_PRIVATE | MAP_FIXED | MAP_POPULATE;  // Callers read all of it.
  if (::mmap(area, size, PROT_READ, kFlags, fd, 0) == MAP_FAILED) return false;
  const size_t tail = size % static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  if (::mprotect(bytes_.get() + size - tail, tail + 1, PROT_READ | PROT_WRITE) != 0) return false;
  bytes_.get()[size] = '\0';
  size_ = size;
  return true;
}

// Writing to each page would not do: truncating a file discards private copies of its pages too.
void FileContents::Detach() {
  const size_t size = bytes_.get_deleter().mapped_size;
  if (size == 0) return;
  void* const copy = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (copy == MAP_FAILED) return;
  std::memcpy(copy, bytes_.get(), size);
  if (::mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_.get()) == MAP_FAILED) {
    ::munmap(copy, size);
  }
}

Result<> FileContents::Copy(int fd, Bytes most) {
  bytes_ = {nullptr, Release{0}};
  size_t capacity = 0;
  while (true) {
    if (size_ == capacity) {
      if (size_ >= kLargestCopiedFile) return Error{ErrnoText(EFBIG)};
      capacity = std::max({capacity * 2, static_cast<size_t>(info_.size) + 1, size_t{4096}});
      char* const old = bytes_.release();
      char* const grown = static_cast<char*>(std::realloc(old, capacity));
      bytes_.reset(grown != nullptr ? grown : old);
      if (grown == nullptr) return Error{ErrnoText(ENOMEM)};
    }
    const ssize_t count = ::read(fd, bytes_.get() + size_, capacity - size_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Error{ErrnoText()};
    size_ += static_cast<size_t>(count);
    if (std::cmp_greater(size_, most.count())) return LargerThan(most);
    if (count == 0 || (info_.IsRegular() && size_ == info_.size)) break;
  }
  bytes_.get()[size_] = '\0';
  return {};
}

Error LargerThan(Bytes most) {
  return {Concat("it is larger than the limit of ", FormatBytes(most))};
}

struct flock LockRange(int type, off_t start, off_t length) {
  struct flock range {};
  range.l_type = static_cast<int16_t>(type);
  range.l_whence = SEEK_SET;
  range.l_start = start;
  range.l_len = length;
  return range;
}

std::string ErrnoText(int number) { return std::generic_category().message(number); }

Result<> WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Error{ErrnoText()};
    bytes.remove_prefix(static_cast<size_t>(count));
  }
  return {};
}

Result<FileInfo> InfoOf(const Fd& file) {
  struct stat status;
  if (::fstat(file.get(), &status) != 0) return Error{ErrnoText()};
  return FileInfo::From(status);
}

// Not by stat, after which newer kernels would update the inode's times on every write.
Result<uint64_t> SizeOf(const Fd& file) {
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  if (size < 0) return Error{ErrnoText()};
  return static_cast<uint64_t>(size);
}

bool HasName(const Fd& file) {
  struct stat status;
  return ::fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

Result<std::string> ReadAt(const Fd& file, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  const ssize_t count = ::pread(file.get(), bytes.data(), most, static_cast<off_t>(offset));
  if (count < 0) return Error{ErrnoText()};
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

Result<> TruncateTo(const Fd& file, uint64_t size) {
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) return Error{ErrnoText()};
  return {};
}

Result<Timestamp> Touch(const Fd& file) {
  if (::futimens(file.get(), nullptr) != 0) return Error{ErrnoText()};
  ASSIGN_OR_RETURN(const FileInfo info, InfoOf(file));
  return info.mtime;
}

void AwaitByteLock(const Fd& file, uint32_t byte) {
  struct flock lock = LockRange(F_WRLCK, byte, 1);
  while (::fcntl(file.get(), F_SETLKW, &lock) != 0 && errno == EINTR) {
  }
}

bool IsByteLockedByOther(const Fd& file, uint32_t byte) {
  struct flock lock = LockRange(F_WRLCK, byte, 1);
  return ::fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_len == 1;
}

bool TryLockWhole(const Fd& file) {
  struct flock lock = LockRange(F_WRLCK, 0, 0);
  return ::fcntl(file.get(), F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace headroom
