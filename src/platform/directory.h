#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "platform/fd.h"
#include "platform/file.h"

namespace headroom {

// How to open a file. A file of our own is never written through a link: another user may have
// put that there.
enum class OpenFor : uint8_t {
  kReading,
  kPeeking,    // To read without waiting, should it turn out to be a pipe or a terminal.
  kUpdating,   // A file of our own that exists, to read and write.
  kAppending,  // The same, but it is created if it is missing or is a link.
  kLogging,    // As kAppending, but a link to a file that exists is followed, as Ninja does.
  kReplacing,  // A new file of our own, in the place of whatever had the name.
};

// For OpenAt and absolute paths.
inline constexpr int kNoDirectory = -1;

// `directory` is a Directory's descriptor. The error is the system's reason alone.
Result<Fd> OpenAt(int directory, std::string_view path, OpenFor purpose);

// For a file that a build has stored, whatever has become of it: this never waits, and refuses
// more than `most` bytes. It gives nullopt if there is no such file, or if a pipe or a device has
// its name. The second is by FileContents::Map. Errors are the system's reason, or LargerThan.
Result<std::optional<FileContents>> ReadStored(int directory, std::string_view path, Bytes most);
Result<std::optional<FileContents>> MapStored(int directory, std::string_view path, Bytes most);

// Makes the folder if need be. An error unless it is this user's, and nobody else can write in it.
Result<> MakeOwnFolder(const std::string& path, int mode);

// Letters and digits that nobody can predict, for the name of a temporary file.
std::string RandomName();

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

  // These two describe a link itself. They give nullopt or zero if there is no telling.
  std::optional<FileInfo> StatName(std::string_view path) const;
  Timestamp BirthTime(std::string_view path) const;

  // What an ordinary user can still write to the file system that holds `path`, or else its
  // nearest ancestor that exists.
  Result<Bytes> FreeSpace(std::string_view path) const;

  std::vector<std::string> List() const;  // In no order; empty if it cannot be read.

  Result<Fd> OpenFile(std::string_view path, OpenFor purpose) const {
    return OpenAt(fd(), path, purpose);
  }

  // nullopt if there is no such file.
  Result<std::optional<FileContents>> Read(std::string_view path) const;
  // For a file whose absence is an error like any other.
  Result<FileContents> ReadExisting(std::string_view path,
                                    Bytes most = FileContents::kLargest) const;

  // Creates or truncates. Error: "WriteFile(PATH): Unable to create file. REASON" and the like.
  Result<> Write(std::string_view path, std::string_view contents) const;

  // Writes a temporary file and renames it over `path`, so that a reader sees the old contents or
  // the new, whole. The old file's owner is kept where that is allowed. No link is followed.
  Result<> Replace(std::string_view path, std::string_view contents) const;
  Result<> Replace(std::string_view path, std::span<const std::string_view> pieces) const;

  // As `mkdir -p`; an empty path is fine. Error: "mkdir(PATH): REASON".
  Result<> MakeDirectories(std::string_view path) const;

  // Removes a file or an empty directory; false if there was none. Error: "remove(PATH): REASON".
  Result<bool> Remove(std::string_view path) const;

  // Removes a directory and what it holds, never following a link or entering a mount. What is
  // known to be born before `since` stays, with the directories that lead to it, unless it has
  // another name too. False if anything stays. Error: "remove(PATH): REASON".
  Result<bool> RemoveTree(std::string_view path, Timestamp since) const;

 private:
  friend std::string AbsolutePathOf(const Directory& directory);

  explicit Directory(Fd fd) : fd_(std::move(fd)) {}
  static Result<Directory> OpenBelow(int parent, std::string_view path);

  Fd fd_;
};

// Where an open directory or file is; empty without /proc.
std::string AbsolutePathOf(const Fd& file);
std::string AbsolutePathOf(const Directory& directory);

}  // namespace headroom
