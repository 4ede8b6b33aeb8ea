// A folder of ours in the user's cache. Every store there is written through this.
//
// Root often runs with another user's HOME, as after `sudo -E` or in a CI container. What it makes
// in that user's folder then goes to that user, who can go on using the cache and can delete it.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/directory.h"

namespace headroom {

// Where the store `name` lives, given $XDG_CACHE_HOME and $HOME (empty if unset); empty if neither
// will do.
std::string CachePath(std::string_view name, std::string_view xdg_cache_home,
                      std::string_view home);
std::string CachePath(std::string_view name);  // By our own environment.

class CacheFolder {
 public:
  // Makes what is missing of `path`, a CachePath, but never the home that holds the cache.
  static Result<CacheFolder> Make(std::string_view path);

  // `purpose` is kAppending or kReplacing.
  Result<Fd> OpenFile(std::string_view name, OpenFor purpose) const;

  // To list, read, remove, and Replace a file that exists.
  const Directory& directory() const { return directory_; }

 private:
  explicit CacheFolder(Directory directory) : directory_(std::move(directory)) {}

  Directory directory_;
};

}  // namespace headroom
