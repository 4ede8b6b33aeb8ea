#include "platform/directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <climits>
#include <cstdio>
#include <tuple>
#include <vector>

#include "base/path.h"
#include "base/text.h"

namespace headroom {
namespace {

// A path with a NUL after it, made without allocating. One that is too long stays too long, so
// the kernel refuses it.
class CPath {
 public:
  explicit CPath(std::string_view path) { bytes_[path.copy(bytes_.data(), PATH_MAX)] = '\0'; }
  const char* get() const { return bytes_.data(); }

 private:
  std::array<char, PATH_MAX + 1> bytes_;
};

Fd OpenRelative(int directory, std::string_view path, int flags) {
  return Fd(::openat(directory, CPath(path).get(), flags | O_CLOEXEC, 0666));
}

Error CallFailed(std::string_view call, std::string_view path) {
  const std::string reason = ErrnoText();
  return {Concat(call, '(', path, "): ", reason)};
}

}  // namespace

Result<Directory> Directory::OpenAt(int parent, std::string_view path) {
  Fd fd = OpenRelative(parent, path, O_PATH | O_DIRECTORY);
  if (!fd.valid()) return Error{ErrnoText()};
  return Directory(std::move(fd));
}

Result<Directory> Directory::Open(std::string_view path) { return OpenAt(AT_FDCWD, path); }

Result<Directory> Directory::OpenSubdirectory(std::string_view path) const {
  return OpenAt(fd(), path);
}

Result<std::optional<FileInfo>> Directory::Stat(std::string_view path) const {
  struct stat status;
  if (::fstatat(fd(), CPath(path).get(), &status, 0) == 0) {
    return std::optional(FileInfo::From(status));
  }
  if (errno == ENOENT || errno == ENOTDIR) return std::optional<FileInfo>();
  return CallFailed("stat", path);
}

Result<Timestamp> Directory::Mtime(std::string_view path) const {
  ASSIGN_OR_RETURN(const std::optional<FileInfo> info, Stat(path));
  return info ? info->mtime : 0;
}

Result<Fd> Directory::OpenFile(std::string_view path, int flags) const {
  Fd file = OpenRelative(fd(), path, flags);
  if (!file.valid()) return Error{ErrnoText()};
  return file;
}

Result<std::optional<FileContents>> Directory::Read(std::string_view path) const {
  const Fd file = OpenRelative(fd(), path, O_RDONLY);
  if (!file.valid() && errno == ENOENT) return std::optional<FileContents>();
  if (!file.valid()) return Error{ErrnoText()};
  ASSIGN_OR_RETURN(FileContents contents, FileContents::Read(file.get()));
  return std::optional(std::move(contents));
}

Result<FileContents> Directory::ReadExisting(std::string_view path) const {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  return FileContents::Read(file.get());
}

Result<> Directory::Write(std::string_view path, std::string_view contents) const {
  const auto failed = [path](std::string_view step, const Error& error) {
    return Error{Concat("WriteFile(", path, "): Unable to ", step, ". ", error.message)};
  };
  const Result<Fd> file = OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file.ok()) return failed("create file", file.error());
  const Result<> written = WriteAll(file->get(), contents);
  if (!written.ok()) return failed("write to the file", written.error());
  return {};
}

Result<> Directory::Replace(std::string_view path, std::string_view contents) const {
  return Replace(path, std::span(&contents, 1));
}

Result<> Directory::Replace(std::string_view path, std::span<const std::string_view> pieces) const {
  const std::string temporary = Concat(path, ".tmp", ::syscall(SYS_gettid));
  const auto write_and_rename = [&]() -> Result<> {
    ASSIGN_OR_RETURN(const Fd file, OpenFile(temporary, O_WRONLY | O_CREAT | O_TRUNC));
    for (const std::string_view piece : pieces) RETURN_IF_ERROR(WriteAll(file.get(), piece));
    // Otherwise `sudo ninja install` would leave logs that the user cannot append to.
    if (struct stat old; ::fstatat(fd(), CPath(path).get(), &old, 0) == 0) {
      std::ignore = ::fchown(file.get(), old.st_uid, old.st_gid);
    }
    if (::renameat(fd(), temporary.c_str(), fd(), CPath(path).get()) != 0) {
      return Error{ErrnoText()};
    }
    return {};
  };
  Result<> result = write_and_rename();
  if (!result.ok()) ::unlinkat(fd(), temporary.c_str(), 0);
  return result;
}

Result<> Directory::MakeDirectories(std::string_view path) const {
  std::vector<std::string_view> missing;
  for (; !path.empty(); path = ParentPath(path)) {
    ASSIGN_OR_RETURN(const Timestamp mtime, Mtime(path));
    if (mtime != 0) break;
    missing.push_back(path);
  }
  for (; !missing.empty(); missing.pop_back()) {
    if (::mkdirat(fd(), CPath(missing.back()).get(), 0777) != 0 && errno != EEXIST) {
      return CallFailed("mkdir", missing.back());
    }
  }
  return {};
}

Result<bool> Directory::Remove(std::string_view path) const {
  const CPath name(path);
  if (::unlinkat(fd(), name.get(), 0) == 0) return true;
  if (errno == EISDIR && ::unlinkat(fd(), name.get(), AT_REMOVEDIR) == 0) return true;
  if (errno == ENOENT) return false;
  return CallFailed("remove", path);
}

}  // namespace headroom
