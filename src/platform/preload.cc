#include "platform/preload.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "platform/cache_folder.h"
#include "platform/directory.h"

namespace headroom {
namespace {

// By the loader that the shell names: our own C library says nothing, when we are static.
bool SystemUsesMusl() {
  std::array<char, 4096> start{};
  const Fd shell(::open("/bin/sh", O_RDONLY | O_CLOEXEC));
  return ::read(shell.get(), start.data(), start.size()) > 0 &&
         Contains({start.data(), start.size()}, "/ld-musl-");
}

Result<std::string> InstallIn(const std::string& folder, std::string_view library) {
  if (folder.find_first_of(" :$") != std::string::npos) {
    return Error{"cannot be named in LD_PRELOAD"};
  }
  // Only the folders above it, since a library must be ours even in another user's cache.
  std::ignore = CacheFolder::Make(JoinPath(ParentPath(folder), "."));
  RETURN_IF_ERROR(MakeOwnFolder(folder, 0755));
  struct statvfs mount {};
  if (::statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    return Error{"is mounted noexec"};
  }
  ASSIGN_OR_RETURN(const Directory directory, Directory::Open(folder));
  const std::string name = Concat(Hash(library), ".so");
  const std::string path = Concat(folder, '/', name);
  if (const auto found = directory.ReadExisting(name); found.ok() && found->text() == library) {
    return path;
  }
  // Other builds may be doing the same, or have the file mapped.
  std::string draft = path + ".XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (file.valid() && WriteAll(file.get(), library).ok() && ::fchmod(file.get(), 0644) == 0 &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return path;
  }
  const Error error{Concat("cannot be written (", ErrnoText(), ')')};
  if (file.valid()) ::unlink(draft.c_str());
  return error;
}

}  // namespace

Result<std::string> InstallPreload(std::string_view library,
                                   const std::vector<std::string>& folders) {
  if (SystemUsesMusl()) return Error{"this system's C library is musl"};
  std::string reasons;
  for (const std::string& folder : folders) {
    Result<std::string> path = InstallIn(folder, library);
    if (path.ok()) return path;
    reasons += Concat(reasons.empty() ? "" : ", ", folder, ' ', path.error().message);
  }
  return Error{reasons};
}

Result<std::string> InstallPreload(std::string_view library) {
  // The cache first: a folder in /tmp may be swept away, and made again by someone else.
  std::vector<std::string> folders;
  const auto add = [&](const char* parent, std::string_view name) {
    if (parent != nullptr && parent[0] == '/') folders.push_back(Concat(parent, name));
  };
  if (std::string cache = CachePath("lib"); !cache.empty()) folders.push_back(std::move(cache));
  const std::string shared_name = Concat("/ninja-headroom-", ::geteuid(), ".lib");
  add(std::getenv("TMPDIR"), shared_name);
  add("/tmp", shared_name);
  return InstallPreload(library, folders);
}

std::vector<std::string> PreloadVariables(std::string_view paths, std::string_view preloaded,
                                          std::string_view asan_options) {
  // AddressSanitizer would otherwise refuse to start behind a library that it does not know.
  return {Concat("LD_PRELOAD=", preloaded, preloaded.empty() ? "" : ":", paths),
          Concat("ASAN_OPTIONS=verify_asan_link_order=0", asan_options.empty() ? "" : ":",
                 asan_options)};
}

}  // namespace headroom
