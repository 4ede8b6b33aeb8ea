#include "platform/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tuple>

#include "base/path.h"
#include "base/text.h"
#include "platform/program.h"

namespace headroom {
namespace {

Result<struct stat> StatusOf(int fd) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) return Error{ErrnoText()};
  return status;
}

bool IsPublic(const struct stat& folder) { return (folder.st_mode & S_IWOTH) != 0; }

// Whether we are root in a folder that is another user's own.
bool IsRootVisiting(const struct stat& folder) {
  return ::geteuid() == 0 && folder.st_uid != 0 && !IsPublic(folder);
}

// This can fail where the file system has no owners to change, and then nobody is locked out.
void GiveToOwnerOf(const struct stat& folder, int fd) {
  std::ignore = ::fchownat(fd, "", folder.st_uid, folder.st_gid, AT_EMPTY_PATH);
}

Result<Directory> EnterOrMake(const Directory& parent, const std::string& name) {
  ASSIGN_OR_RETURN(const struct stat above, StatusOf(parent.fd()));
  const bool is_new = ::mkdirat(parent.fd(), name.c_str(), 0700) == 0;
  ASSIGN_OR_RETURN(Directory folder, parent.OpenSubdirectory(name));
  ASSIGN_OR_RETURN(const struct stat status, StatusOf(folder.fd()));
  // A link that someone else has left must not lead us to write where they cannot.
  struct stat named {};
  if (::fstatat(parent.fd(), name.c_str(), &named, AT_SYMLINK_NOFOLLOW) != 0) {
    return Error{ErrnoText()};
  }
  const bool is_ours = named.st_uid == ::geteuid();
  const bool is_direct = named.st_dev == status.st_dev && named.st_ino == status.st_ino;
  if (!is_ours && (IsPublic(above) || (named.st_uid != 0 && named.st_uid != status.st_uid))) {
    return Error{Concat(name, " is another user's")};
  }
  if (is_new && is_direct && IsRootVisiting(above)) GiveToOwnerOf(above, folder.fd());
  return folder;
}

}  // namespace

std::string CachePath(std::string_view name, std::string_view xdg_cache_home,
                      std::string_view home) {
  constexpr std::string_view kOurs = "/ninja-headroom/";
  // The XDG specification says to ignore a relative path.
  if (xdg_cache_home.starts_with('/')) return Concat(xdg_cache_home, kOurs, name);
  return home.starts_with('/') ? Concat(home, "/.cache", kOurs, name) : "";
}

std::string CachePath(std::string_view name) {
  return CachePath(name, OwnVariable("XDG_CACHE_HOME"), OwnVariable("HOME"));
}

Result<CacheFolder> CacheFolder::Make(std::string_view path) {
  if (path.empty()) return Error{"neither XDG_CACHE_HOME nor HOME is set"};
  const std::string_view home = ParentPath(ParentPath(ParentPath(path)));
  ASSIGN_OR_RETURN(Directory folder, Directory::Open(home.empty() ? "/" : home));
  for (const std::string_view name : Split(path.substr(home.size()), "/")) {
    ASSIGN_OR_RETURN(folder, EnterOrMake(folder, std::string(name)));
  }
  return CacheFolder(std::move(folder));
}

Result<Fd> CacheFolder::OpenFile(std::string_view name, OpenFor purpose) const {
  ASSIGN_OR_RETURN(Fd file, directory_.OpenFile(name, purpose));
  ASSIGN_OR_RETURN(const struct stat folder, StatusOf(directory_.fd()));
  if (!IsRootVisiting(folder)) return file;
  ASSIGN_OR_RETURN(const struct stat status, StatusOf(file.get()));
  if (status.st_uid == folder.st_uid) return file;
  // With a second name, it could be any file of the system's.
  if (status.st_nlink != 1) return Error{Concat(name, " is not the cache's own")};
  if (status.st_size == 0) GiveToOwnerOf(folder, file.get());
  return file;
}

}  // namespace headroom
