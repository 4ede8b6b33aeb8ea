#include "toolchain/launchers.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace headroom {
namespace {

Words WithoutFirst(Words words, size_t count) {
  return words.subspan(std::min(count, words.size()));
}

bool IsAssignment(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && equals > 0 &&
         std::all_of(word.begin(), word.begin() + equals,
                     [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

Words PastDoubleDash(Words words) {
  return WithoutFirst(words, std::find(words.begin(), words.end(), "--") - words.begin() + 1);
}

}  // namespace

Words PastWrapper(Words words) {
  words = words.subspan(1);
  while (!words.empty() && words[0].find_first_of("-0123456789") == 0) {
    const bool has_value = IsOneOf(words[0], {"-s", "--signal", "-u", "-C", "-f", "-o"});
    words = WithoutFirst(words, has_value ? 2 : 1);
  }
  return words;
}

Words PastLaunchers(Words words, Venue& venue) {
  while (!words.empty()) {
    const std::string_view name = ProgramName(words[0]);
    const std::string_view mode = words.size() > 2 && words[1] == "-E" ? words[2] : "";
    if (IsAssignment(words[0])) {
      if (words[0].starts_with("CCACHE_PREFIX=")) venue = Venue::kRemote;
      words = PastWrapper(words);  // `cmake -E env` takes options among them.
    } else if (IsOneOf(name, {"distcc", "icecc", "sccache", "ccache", "buildcache"})) {
      if (name == "sccache") venue = Venue::kLocalServer;
      if (name == "distcc" || name == "icecc") venue = Venue::kRemote;
      if (words.size() == 1 || words[1].starts_with('-')) break;
      words = words.subspan(1);
    } else if (IsOneOf(name, {"env", "exec", "nice", "ionice", "time", "timeout", "stdbuf",
                              "taskset", "prlimit", "setsid", "{", "if", "then", "else", "!"})) {
      words = PastWrapper(words);
    } else if (name == "cmake" && IsOneOf(mode, {"env", "time", "chdir"})) {
      words = mode == "chdir" ? WithoutFirst(words, 4) : PastWrapper(words.subspan(2));
    } else if ((name == "cmake" && mode == "__run_co_compile") ||
               (name == "ctest" && HasWord(words, "--launch"))) {
      words = PastDoubleDash(words);
    } else {
      // Both also install folders of links that are named after the compilers.
      if (Contains(words[0], "/distcc/") || Contains(words[0], "/icecc/")) venue = Venue::kRemote;
      break;
    }
  }
  return words;
}

}  // namespace headroom
