#include "platform/file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

namespace headroom {
namespace {

// Below this, copying a file costs less than setting up and tearing down a mapping.
constexpr uint64_t kSmallestMappedFile = 256 << 10;
// Stops a read of something endless, such as /dev/zero.
constexpr size_t kLargestCopiedFile = size_t{1} << 30;

Timestamp ToTimestamp(const timespec& time) {
  // Some packagers date files to the epoch, which must not read as "missing".
  if (time.tv_sec == 0) return 1;
  // Unsigned, so that dates beyond the year 2262 wrap as they do in Ninja.
  return static_cast<Timestamp>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 +
                                static_cast<uint64_t>(time.tv_nsec));
}

}  // namespace

FileInfo FileInfo::From(const struct stat& status) {
  return {.inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .mtime = ToTimestamp(status.st_mtim),
          .ctime = ToTimestamp(status.st_ctim),
          .mode = status.st_mode};
}

bool FileInfo::IsRegular() const { return S_ISREG(mode); }

void FileContents::Release::operator()(char* bytes) const {
  if (mapped_size == 0) {
    std::free(bytes);
  } else {
    ::munmap(bytes, mapped_size);
  }
}

Result<FileContents> FileContents::Read(int fd) {
  struct stat status;
  if (::fstat(fd, &status) != 0) return Error{ErrnoText()};
  FileContents contents;
  contents.info_ = FileInfo::From(status);
  const bool large = contents.info_.IsRegular() && contents.info_.size >= kSmallestMappedFile;
  if (!large || !contents.Map(fd)) RETURN_IF_ERROR(contents.Copy(fd));
  return contents;
}

// The file is laid over a slightly larger run of zero pages, so that there is a place for the NUL
// even when it ends on a page boundary. Storing the NUL makes the last page our own copy, which
// no later append can change.
bool FileContents::Map(int fd) {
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

Result<> FileContents::Copy(int fd) {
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
    if (count == 0 || (info_.IsRegular() && size_ == info_.size)) break;
  }
  bytes_.get()[size_] = '\0';
  return {};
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

}  // namespace headroom
