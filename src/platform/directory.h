#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/result.h"
#include "platform/fd.h"
#include "platform/file.h"

namespace headroom {

// An open directory. Relative paths are resolved against it, so nothing depends on the process's
// working directory; absolute paths work too. Safe to use from several threads.
// Errors are the system's reason alone unless a form is given.
class Directory {
 public:
  static Result<Directory> Open(std::string_view path);
  Result<Directory> OpenSubdirectory(std::string_view path) const;

  int fd() const { return fd_.get(); }  // An O_PATH descriptor: good for *at calls and fchdir.

  // Both follow links. A missing file is nullopt, or time zero. Error: "stat(PATH): REASON".
  Result<std::optional<FileInfo>> Stat(std::string_view path) const;
  Result<Timestamp> Mtime(std::string_view path) const;

  // `flags` are those of open(2); close-on-exec is added.
  Result<Fd> OpenFile(std::string_view path, int flags) const;

  // nullopt if there is no such file.
  Result<std::optional<FileContents>> Read(std::string_view path) const;
  // For a file whose absence is an error like any other.
  Result<FileContents> ReadExisting(std::string_view path) const;

  // Creates or truncates. Error: "WriteFile(PATH): Unable to create file. REASON" and the like.
  Result<> Write(std::string_view path, std::string_view contents) const;

  // Writes a temporary file and renames it over `path`, so that a reader sees the old contents or
  // the new, whole. The old file's owner is kept where that is allowed.
  Result<> Replace(std::string_view path, std::string_view contents) const;
  Result<> Replace(std::string_view path, std::span<const std::string_view> pieces) const;

  // As `mkdir -p`; an empty path is fine. Error: "mkdir(PATH): REASON".
  Result<> MakeDirectories(std::string_view path) const;

  // Removes a file or an empty directory; false if there was none. Error: "remove(PATH): REASON".
  Result<bool> Remove(std::string_view path) const;

 private:
  explicit Directory(Fd fd) : fd_(std::move(fd)) {}
  static Result<Directory> OpenAt(int parent, std::string_view path);

  Fd fd_;
};

}  // namespace headroom
