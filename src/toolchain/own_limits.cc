#include "toolchain/own_limits.h"

#include <charconv>

#include "toolchain/launchers.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

// "90", "1.5s" or "2m", as `timeout` takes them.
Seconds ReadTimeout(std::string_view word) {
  double count = 0;
  std::from_chars(word.data(), word.data() + word.size(), count);
  return Seconds(count * (word.ends_with('m') ? 60 : word.ends_with('h') ? 3600 : 1));
}

}  // namespace

OwnLimits ReadOwnLimits(std::string_view command) {
  OwnLimits limits;
  for (const ShellStep& step : ShellSteps(command)) {
    for (Words words = step.words; !words.empty(); words = words.subspan(1)) {
      const std::string_view name = ProgramName(words[0]);
      if (name != "timeout" && name != "ulimit" && name != "prlimit") continue;
      for (const std::string_view word : words.first(words.size() - PastWrapper(words).size())) {
        if (name == "timeout") {
          limits.time = ReadTimeout(word);  // It comes after the options.
        } else if (IsOneOf(word, {"-v", "-Sv", "-d", "-Sd"}) || word.starts_with("--as") ||
                   word.starts_with("--data")) {
          limits.memory = true;
        }
      }
    }
  }
  return limits;
}

}  // namespace headroom
