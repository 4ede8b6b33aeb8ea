#pragma once

#include <fcntl.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"
#include "platform/fd.h"

struct stat;

namespace headroom {

// Nanoseconds since the Unix epoch, as the logs store them. Zero means "does not exist".
using Timestamp = int64_t;

// What stat says of a file. If all of it is unchanged, so is the file, short of a second change
// within one tick of the file system's clock.
struct FileInfo {
  uint64_t inode = 0;
  uint64_t size = 0;
  Timestamp mtime = 0;
  Timestamp ctime = 0;
  uint64_t mode = 0;

  static FileInfo From(const struct stat& status);
  bool IsRegular() const;
  bool IsDirectory() const;
  bool IsLink() const;
  bool operator==(const FileInfo&) const = default;
};

// The bytes of a whole file. They are aligned for any type, are followed by a NUL, and stay in
// place when this object moves. Errors are the system's reason alone.
class FileContents {
 public:
  // What is read whole may have this size, unless its kind has a limit of its own.
  static constexpr Bytes kLargest = 1_GiB;

  // Refuses a file of more than `most` bytes without reading it, and a stream once it passes that.
  static Result<FileContents> ReadUpTo(int fd, Bytes most);
  // As ReadUpTo, but faster for a large file, which it maps. Until Detach, a write to the file
  // shows through, and looking at bytes that were cut from it kills the process.
  static Result<FileContents> Map(int fd, Bytes most);

  // Turns a mapping into a copy at the same address.
  void Detach();

  std::string_view text() const { return {bytes_.get(), size_}; }
  const FileInfo& info() const { return info_; }  // As of just before reading.

 private:
  struct Release {
    size_t mapped_size;  // Zero for memory from malloc.
    void operator()(char* bytes) const;
  };

  static Result<FileContents> Load(int fd, Bytes most, bool may_map);
  bool MapPages(int fd);
  Result<> Copy(int fd, Bytes most);

  std::unique_ptr<char, Release> bytes_{nullptr, Release{0}};
  size_t size_ = 0;
  FileInfo info_;
};

// Says that a file is past its limit.
Error LargerThan(Bytes most);

// For fcntl's record locks. A length of zero reaches to the end of the file, however it grows.
struct flock LockRange(int type, off_t start, off_t length);

// The system's words for an error number, such as "No such file or directory".
std::string ErrnoText(int number = errno);

// Carries on after short writes and signals. The error is the system's reason alone.
Result<> WriteAll(int fd, std::string_view bytes);

// Of an open file. Errors are the system's reason alone.
Result<FileInfo> InfoOf(const Fd& file);
Result<uint64_t> SizeOf(const Fd& file);
bool HasName(const Fd& file);  // False once it has been removed or replaced.
Result<std::string> ReadAt(const Fd& file, uint64_t offset, size_t most);
Result<> TruncateTo(const Fd& file, uint64_t size);
Result<Timestamp> Touch(const Fd& file);  // Returns the new mtime.

// Advisory locks, which belong to the process and end when it closes any descriptor of the file.
// Where the file system has none, nothing ever looks locked.
void AwaitByteLock(const Fd& file, uint32_t byte);
bool IsByteLockedByOther(const Fd& file, uint32_t byte);  // A lock on the whole does not count.
bool TryLockWhole(const Fd& file);

}  // namespace headroom
