#include "platform/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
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

Fd OpenOwnToAppend(int directory, std::string_view path) {
  constexpr int kFlags = O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK;
  Fd file = OpenRelative(directory, path, kFlags);
  if (file.valid() || errno != ELOOP) return file;
  ::unlinkat(directory, CPath(path).get(), 0);
  return OpenRelative(directory, path, kFlags);
}

Fd OpenForPurpose(int directory, std::string_view path, OpenFor purpose) {
  switch (purpose) {
    case OpenFor::kReading:
      return OpenRelative(directory, path, O_RDONLY);
    case OpenFor::kPeeking:
      return OpenRelative(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    case OpenFor::kUpdating:
      return OpenRelative(directory, path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    case OpenFor::kAppending:
      return OpenOwnToAppend(directory, path);
    case OpenFor::kLogging: {
      Fd file = OpenRelative(directory, path, O_RDWR | O_APPEND);
      return file.valid() || errno != ENOENT ? std::move(file) : OpenOwnToAppend(directory, path);
    }
    case OpenFor::kReplacing:
      ::unlinkat(directory, CPath(path).get(), 0);
      return OpenRelative(directory, path, O_WRONLY | O_CREAT | O_EXCL);
  }
  return Fd();
}

Result<std::optional<FileContents>> LoadStored(int directory, std::string_view path, Bytes most,
                                               Result<FileContents> (*load)(int, Bytes)) {
  const Fd file = OpenForPurpose(directory, path, OpenFor::kPeeking);
  if (!file.valid() && errno == ENOENT) return std::optional<FileContents>();
  if (!file.valid()) return Error{ErrnoText()};
  ASSIGN_OR_RETURN(const FileInfo info, InfoOf(file));
  if (!info.IsRegular() && !info.IsDirectory()) return std::optional<FileContents>();
  ASSIGN_OR_RETURN(FileContents contents, load(file.get(), most));
  return std::optional(std::move(contents));
}

// The kernel's `struct statx`, which musl declares only from 1.2.5 on.
struct KernelStatx {
  uint32_t mask;
  std::array<uint32_t, 19> before_birth;
  int64_t birth_seconds;
  uint32_t birth_nanoseconds;
  std::array<uint32_t, 41> after_birth;
};
static_assert(sizeof(KernelStatx) == 256);

Timestamp BirthTimeAt(int directory, const char* name) {
  constexpr uint32_t kBirthTime = 0x800;
  KernelStatx status{};
  ::syscall(SYS_statx, directory, name, AT_SYMLINK_NOFOLLOW, kBirthTime, &status);
  if ((status.mask & kBirthTime) == 0) return 0;
  return status.birth_seconds * 1'000'000'000 + status.birth_nanoseconds;
}

std::optional<std::vector<std::string>> NamesIn(int directory) {
  const int own = ::openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR* const listing = own >= 0 ? ::fdopendir(own) : nullptr;
  if (listing == nullptr) return std::nullopt;
  std::vector<std::string> names;
  while (const dirent* const entry = ::readdir(listing)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  ::closedir(listing);
  return names;
}

// `name` is in `parent`, and `path` is what messages call it. Returns whether it is gone.
// NOLINTNEXTLINE(misc-no-recursion): each level holds a descriptor, which bounds the depth.
Result<bool> RemoveTreeAt(int parent, const char* name, const std::string& path, Timestamp since) {
  struct stat status;
  if (::fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return errno == ENOENT ? Result<bool>(true) : CallFailed("remove", path);
  }
  const bool is_directory = S_ISDIR(status.st_mode);
  const Timestamp birth = BirthTimeAt(parent, name);
  if (birth != 0 && birth < since && (is_directory || status.st_nlink == 1)) return false;
  if (::unlinkat(parent, name, is_directory ? AT_REMOVEDIR : 0) == 0) return true;
  // A mount point is refused as busy before it is found not to be empty, so none is entered.
  if (errno != ENOTEMPTY) return CallFailed("remove", path);

  const Fd folder = OpenRelative(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  const std::optional<std::vector<std::string>> children = NamesIn(folder.get());
  if (!children) return CallFailed("remove", path);
  ::fchmod(folder.get(), status.st_mode | S_IRWXU);  // Archives unpack read-only directories.

  bool is_empty = true;
  for (const std::string& child : *children) {
    ASSIGN_OR_RETURN(const bool gone,
                     RemoveTreeAt(folder.get(), child.c_str(), JoinPath(path, child), since));
    is_empty &= gone;
  }
  if (is_empty && ::unlinkat(parent, name, AT_REMOVEDIR) != 0) return CallFailed("remove", path);
  return is_empty;
}

}  // namespace

Result<Fd> OpenAt(int directory, std::string_view path, OpenFor purpose) {
  Fd file = OpenForPurpose(directory, path, purpose);
  if (!file.valid()) return Error{ErrnoText()};
  return file;
}

Result<> MakeOwnFolder(const std::string& path, int mode) {
  struct stat status {};
  if (::stat(std::string(ParentPath(path)).c_str(), &status) == 0 && ::geteuid() == 0 &&
      status.st_uid != 0 && (status.st_mode & S_ISVTX) == 0) {
    return Error{"is in another user's folder"};
  }
  if ((::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) ||
      ::lstat(path.c_str(), &status) != 0) {
    return Error{Concat("cannot be made (", ErrnoText(), ')')};
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid() ||
      (status.st_mode & 0077 & ~mode) != 0) {
    return Error{"is not this user's alone"};
  }
  return {};
}

Result<std::optional<FileContents>> ReadStored(int directory, std::string_view path, Bytes most) {
  return LoadStored(directory, path, most, FileContents::ReadUpTo);
}

Result<std::optional<FileContents>> MapStored(int directory, std::string_view path, Bytes most) {
  return LoadStored(directory, path, most, FileContents::Map);
}

std::string RandomName() {
  // Should there be no randomness, creating the file exclusively still keeps it ours.
  auto number = static_cast<uint64_t>(::syscall(SYS_gettid));
  std::ignore = ::getrandom(&number, sizeof number, GRND_NONBLOCK);
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, 36).ptr};
}

std::vector<std::string> Directory::List() const {
  return NamesIn(fd()).value_or(std::vector<std::string>());
}

std::string AbsolutePathOf(const Directory& directory) { return AbsolutePathOf(directory.fd_); }

std::string AbsolutePathOf(const Fd& file) {
  std::string path(PATH_MAX, '\0');
  const std::string link = Concat("/proc/self/fd/", file.get());
  path.resize(std::max<ssize_t>(0, ::readlink(link.c_str(), path.data(), path.size())));
  return path;
}

Result<Directory> Directory::OpenBelow(int parent, std::string_view path) {
  Fd fd = OpenRelative(parent, path, O_PATH | O_DIRECTORY);
  if (!fd.valid()) return Error{ErrnoText()};
  return Directory(std::move(fd));
}

Result<Directory> Directory::Open(std::string_view path) { return OpenBelow(AT_FDCWD, path); }

Result<Directory> Directory::OpenSubdirectory(std::string_view path) const {
  return OpenBelow(fd(), path);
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

std::optional<FileInfo> Directory::StatName(std::string_view path) const {
  struct stat status;
  if (::fstatat(fd(), CPath(path).get(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return FileInfo::From(status);
}

Timestamp Directory::BirthTime(std::string_view path) const {
  return BirthTimeAt(fd(), CPath(path).get());
}

Result<Bytes> Directory::FreeSpace(std::string_view path) const {
  Fd place;
  for (std::string_view rest = path; !rest.empty() && !place.valid(); rest = ParentPath(rest)) {
    place = OpenRelative(fd(), rest, O_PATH);
  }
  if (!place.valid()) place = OpenRelative(fd(), path.starts_with('/') ? "/" : ".", O_PATH);
  struct statvfs status;
  if (::fstatvfs(place.get(), &status) != 0) return Error{ErrnoText()};
  // Some file systems, such as ramfs, keep no count.
  const double free = static_cast<double>(status.f_bavail) * static_cast<double>(status.f_frsize);
  const bool is_endless = status.f_blocks == 0 || free > Bytes::Unlimited() / Bytes(1);
  return is_endless ? Bytes::Unlimited() : Bytes(static_cast<int64_t>(free));
}

Result<std::optional<FileContents>> Directory::Read(std::string_view path) const {
  const Fd file = OpenRelative(fd(), path, O_RDONLY);
  if (!file.valid() && errno == ENOENT) return std::optional<FileContents>();
  if (!file.valid()) return Error{ErrnoText()};
  ASSIGN_OR_RETURN(FileContents contents,
                   FileContents::ReadUpTo(file.get(), FileContents::kLargest));
  return std::optional(std::move(contents));
}

Result<FileContents> Directory::ReadExisting(std::string_view path, Bytes most) const {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, OpenFor::kReading));
  return FileContents::ReadUpTo(file.get(), most);
}

Result<> Directory::Write(std::string_view path, std::string_view contents) const {
  const auto failed = [path](std::string_view step, const Error& error) {
    return Error{Concat("WriteFile(", path, "): Unable to ", step, ". ", error.message)};
  };
  const Fd file = OpenRelative(fd(), path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file.valid()) return failed("create file", {ErrnoText()});
  const Result<> written = WriteAll(file.get(), contents);
  if (!written.ok()) return failed("write to the file", written.error());
  return {};
}

Result<> Directory::Replace(std::string_view path, std::string_view contents) const {
  return Replace(path, std::span(&contents, 1));
}

Result<> Directory::Replace(std::string_view path, std::span<const std::string_view> pieces) const {
  const std::string temporary = Concat(path, ".tmp", RandomName());
  const Fd file = OpenRelative(fd(), temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.valid()) return Error{ErrnoText()};
  const auto write_and_rename = [&]() -> Result<> {
    for (const std::string_view piece : pieces) RETURN_IF_ERROR(WriteAll(file.get(), piece));
    // Otherwise `sudo ninja install` would leave logs that the user cannot append to.
    if (struct stat old; ::fstatat(fd(), CPath(path).get(), &old, AT_SYMLINK_NOFOLLOW) == 0) {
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

Result<bool> Directory::RemoveTree(std::string_view path, Timestamp since) const {
  return RemoveTreeAt(fd(), CPath(path).get(), std::string(path), since);
}

}  // namespace headroom
