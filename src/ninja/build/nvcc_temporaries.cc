#include "ninja/build/nvcc_temporaries.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace headroom {
namespace {

// nvcc names its files "tmpxft_", its pid in eight hex digits, and more.
std::optional<pid_t> NvccOwner(std::string_view name) {
  constexpr std::string_view kPrefix = "tmpxft_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return ParseInteger<pid_t>(name.substr(kPrefix.size(), 8), 16);
}

}  // namespace

void RemoveNvccTemporaries(std::span<const pid_t> pids, time_t since) {
  const char* const setting = std::getenv("TMPDIR");
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing(
      ::opendir(setting != nullptr && *setting != '\0' ? setting : "/tmp"), close);
  if (!listing) return;
  const int directory = ::dirfd(listing.get());
  while (const dirent* const entry = ::readdir(listing.get())) {
    const std::optional<pid_t> owner = NvccOwner(entry->d_name);
    struct stat file {};
    if (std::count(pids.begin(), pids.end(), owner) > 0 &&
        ::fstatat(directory, entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        file.st_uid == ::geteuid() && file.st_mtime + 1 >= since) {
      ::unlinkat(directory, entry->d_name, 0);
    }
  }
}

}  // namespace headroom
