// Just enough of the shell's syntax to see which programs a command line runs.
#pragma once

#include <string_view>
#include <vector>

namespace headroom {

struct ShellStep {
  // Without redirections, and without the quotes around a whole word. Nothing is expanded.
  std::vector<std::string_view> words;
  bool appends = false;  // It has a `>>`.
};

// The simple commands between `&&`, `;`, `|`, parentheses and the like. None is without words.
std::vector<ShellStep> SplitShellSteps(std::string_view command);

}  // namespace headroom
