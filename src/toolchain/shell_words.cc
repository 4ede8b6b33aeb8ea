#include "toolchain/shell_words.h"

#include <algorithm>
#include <utility>

namespace headroom {
namespace {

constexpr int kMaxShellNesting = 3;

constexpr bool EndsStep(char c) {
  return c == '&' || c == '|' || c == ';' || c == '(' || c == ')' || c == '\n';
}
constexpr bool IsRedirection(char c) { return c == '<' || c == '>'; }
constexpr bool IsShellBlank(char c) { return c == ' ' || c == '\t'; }

size_t ShellWordLength(std::string_view text) {
  char quote = 0;
  size_t length = 0;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    if (c == '\\' && quote != '\'') {
      ++length;
    } else if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (IsShellBlank(c) || EndsStep(c) || IsRedirection(c)) {
      break;
    }
  }
  return std::min(length, text.size());
}

std::string_view Unquoted(std::string_view word) {
  const bool quoted =
      word.size() >= 2 && (word[0] == '"' || word[0] == '\'') && word.back() == word[0];
  return quoted ? word.substr(1, word.size() - 2) : word;
}

std::vector<ShellStep> SplitShellSteps(std::string_view command) {
  std::vector<ShellStep> steps;
  ShellStep step;
  const auto end_step = [&] {
    if (!step.words.empty()) steps.push_back(std::exchange(step, {}));
  };
  bool redirecting = false;
  while (!command.empty()) {
    size_t length = 1;
    if (EndsStep(command[0])) {
      end_step();
    } else if (IsRedirection(command[0])) {
      length = std::min(command.find_first_not_of("<>&"), command.size());
      step.appends = step.appends || command.starts_with(">>");
      redirecting = true;
    } else if (!IsShellBlank(command[0])) {
      length = ShellWordLength(command);
      const bool descriptor = length == 1 && command.size() > 1 && IsRedirection(command[1]) &&
                              command[0] >= '0' && command[0] <= '9';
      if (!redirecting && !descriptor) step.words.push_back(Unquoted(command.substr(0, length)));
      redirecting = false;
    }
    command.remove_prefix(length);
  }
  end_step();
  return steps;
}

void CollectSteps(std::string_view command, int nesting, std::vector<ShellStep>& steps) {
  for (ShellStep& step : SplitShellSteps(command)) {
    const Words words = step.words;
    if (nesting < kMaxShellNesting && words.size() == 3 && words[1] == "-c" && !step.appends &&
        IsOneOf(ProgramName(words[0]), {"sh", "bash", "dash"})) {
      CollectSteps(words[2], nesting + 1, steps);
    } else {
      steps.push_back(std::move(step));
    }
  }
}

}  // namespace

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

bool HasWord(Words words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

std::string_view ProgramName(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.ends_with("-posix")) name.remove_suffix(6);
  const size_t stem = name.find_last_not_of("0123456789.-") + 1;
  return stem > 0 ? name.substr(0, stem) : name;
}

std::vector<ShellStep> ShellSteps(std::string_view command) {
  std::vector<ShellStep> steps;
  CollectSteps(command, 0, steps);
  return steps;
}

}  // namespace headroom
