#pragma once

#include <fcntl.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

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
  bool operator==(const FileInfo&) const = default;
};

// The bytes of a whole file: mapped if it is large, read if not. They are aligned for any type,
// are followed by a NUL, and stay in place when this object moves.
class FileContents {
 public:
  // The error is the system's reason alone.
  static Result<FileContents> Read(int fd);

  std::string_view text() const { return {bytes_.get(), size_}; }
  const FileInfo& info() const { return info_; }  // As of just before reading.

 private:
  struct Release {
    size_t mapped_size;  // Zero for memory from malloc.
    void operator()(char* bytes) const;
  };

  bool Map(int fd);
  Result<> Copy(int fd);

  std::unique_ptr<char, Release> bytes_{nullptr, Release{0}};
  size_t size_ = 0;
  FileInfo info_;
};

// For fcntl's record locks. A length of zero reaches to the end of the file, however it grows.
struct flock LockRange(int type, off_t start, off_t length);

// The system's words for an error number, such as "No such file or directory".
std::string ErrnoText(int number = errno);

// Carries on after short writes and signals. The error is the system's reason alone.
Result<> WriteAll(int fd, std::string_view bytes);

}  // namespace headroom
