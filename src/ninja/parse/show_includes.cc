#include "ninja/parse/show_includes.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace headroom {
namespace {

std::string AsciiLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

bool IsSystemInclude(std::string_view path) {
  const std::string lower = AsciiLowerCase(path);
  return Contains(lower, "program files") || Contains(lower, "microsoft visual studio");
}

// cl.exe begins by printing the name of the file it compiles.
bool IsSourceName(std::string_view line) {
  const std::string suffix = AsciiLowerCase(line.substr(std::min(line.rfind('.'), line.size())));
  return suffix == ".c" || suffix == ".cc" || suffix == ".cxx" || suffix == ".cpp" ||
         suffix == ".c++";
}

std::string_view TakeOutputLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

}  // namespace

ShowIncludes FilterShowIncludes(std::string_view output, std::string_view prefix) {
  if (prefix.empty()) prefix = "Note: including file: ";
  ShowIncludes result;
  bool saw_include = false;
  while (!output.empty()) {
    const std::string_view line = TakeOutputLine(output);
    const size_t path_start = line.starts_with(prefix) ? line.find_first_not_of(' ', prefix.size())
                                                       : std::string_view::npos;
    if (path_start != std::string_view::npos) {
      saw_include = true;
      std::string path = CanonicalPath(line.substr(path_start));
      if (!IsSystemInclude(path)) result.includes.push_back(std::move(path));
    } else if (saw_include || !IsSourceName(line)) {
      result.output.append(line) += '\n';
    }
  }
  std::vector<std::string>& includes = result.includes;
  std::sort(includes.begin(), includes.end());
  includes.erase(std::unique(includes.begin(), includes.end()), includes.end());
  return result;
}

}  // namespace headroom
