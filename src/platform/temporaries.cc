#include "platform/temporaries.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

namespace headroom {

void RemoveTemporaries(std::chrono::system_clock::time_point since,
                       const std::function<bool(std::string_view name)>& wanted) {
  const char* const setting = std::getenv("TMPDIR");
  DIR* const listing = ::opendir(setting != nullptr && *setting != '\0' ? setting : "/tmp");
  if (listing == nullptr) return;
  while (const dirent* const entry = ::readdir(listing)) {
    struct stat file {};
    if (wanted(entry->d_name) &&
        ::fstatat(::dirfd(listing), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        file.st_uid == ::geteuid() &&
        file.st_mtime + 1 >= std::chrono::system_clock::to_time_t(since)) {
      ::unlinkat(::dirfd(listing), entry->d_name, 0);
    }
  }
  ::closedir(listing);
}

}  // namespace headroom
