#include "cli/search_path.h"

#include <cstdlib>

#include "base/path.h"
#include "base/text.h"
#include "platform/directory.h"

namespace headroom {

std::optional<std::string> FindOnPath(std::initializer_list<std::string_view> names) {
  const Result<Directory> here = Directory::Open(".");
  const Result<Directory> root = Directory::Open("/");
  const Result<Directory>& start = here.ok() ? here : root;
  const char* const variable = std::getenv("PATH");
  // As for execvp, an empty entry is the working folder.
  const std::string folders = Concat(variable != nullptr ? variable : "/bin:/usr/bin", ':');
  for (std::string_view rest = folders; start.ok() && !rest.empty();) {
    const std::string_view folder = TakeUntil(rest, ':');
    for (const std::string_view name : names) {
      std::string path = JoinPath(folder.empty() ? "." : folder, name);
      const Result<std::optional<FileInfo>> info = start->Stat(path);
      if (info.ok() && *info && (*info)->IsRegular() && ((*info)->mode & 0111) != 0) return path;
    }
  }
  return std::nullopt;
}

}  // namespace headroom
