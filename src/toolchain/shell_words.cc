#include "toolchain/shell_words.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace headroom {
namespace {

constexpr int kMaxShellNesting = 3;
constexpr size_t kUsualWordCount = 32;

constexpr bool EndsStep(char c) {
  return c == '&' || c == '|' || c == ';' || c == '(' || c == ')' || c == '\n';
}
constexpr bool IsRedirection(char c) { return c == '<' || c == '>'; }
constexpr bool IsShellBlank(char c) { return c == ' ' || c == '\t'; }

constexpr auto kIsShellSyntax = [] {
  std::array<bool, 256> table{};
  for (const unsigned char c : std::string_view("&|;()\n<> \t\"'`\\")) table[c] = true;
  return table;
}();

// A substitution, `$(...)` or in backquotes, is part of its word.
size_t ShellWordLength(std::string_view text) {
  char quote = 0;
  int depth = 0;
  size_t length = 0;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    if (!kIsShellSyntax[static_cast<unsigned char>(c)]) continue;
    if (c == '\\' && quote != '\'') {
      ++length;
    } else if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (IsQuote(c) || c == '`') {
      quote = c;
    } else if (c == '(' && (depth > 0 || text.substr(0, length).ends_with('$'))) {
      ++depth;
    } else if (depth == 0) {
      break;
    } else if (c == ')') {
      --depth;
    }
  }
  return std::min(length, text.size());
}

void CollectSteps(std::string_view command, int nesting, std::vector<ShellStep>& steps) {
  ShellStep step;
  const auto end_step = [&] {
    if (step.words.empty()) return;
    ShellStep whole = std::exchange(step, {});
    if (nesting < kMaxShellNesting && whole.words.size() == 3 && whole.words[1] == "-c" &&
        !whole.appends && IsListed(FileName(whole.words[0]), "sh bash dash")) {
      CollectSteps(whole.words[2], nesting + 1, steps);
    } else {
      steps.push_back(std::move(whole));
    }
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
    } else if (command[0] == '#') {
      length = std::min(command.find('\n'), command.size());
    } else if (!IsShellBlank(command[0])) {
      length = ShellWordLength(command);
      const bool descriptor = length == 1 && command.size() > 1 && IsRedirection(command[1]) &&
                              command[0] >= '0' && command[0] <= '9';
      if (!redirecting && !descriptor) {
        step.words.reserve(kUsualWordCount);
        step.words.push_back(Unquoted(command.substr(0, length)));
        step.end = command.data() + length;
      }
      redirecting = false;
    }
    command.remove_prefix(length);
  }
  end_step();
}

}  // namespace

std::vector<ShellStep> ShellSteps(std::string_view command) {
  std::vector<ShellStep> steps;
  CollectSteps(command, 0, steps);
  return steps;
}

std::string_view Unquoted(std::string_view word) {
  const bool quoted = word.size() >= 2 && IsQuote(word[0]) && word.back() == word[0];
  return quoted ? word.substr(1, word.size() - 2) : word;
}

bool IsAssignment(std::string_view word) {
  const auto* const end = std::find_if(
      word.begin(), word.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return end != word.begin() && end != word.end() && *end == '=';
}

bool IsListed(std::string_view word, std::string_view list) {
  if (word.empty()) return false;
  for (size_t at = list.find(word); at != std::string_view::npos; at = list.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && end == std::min(list.find(' ', at), list.size())) {
      return true;
    }
  }
  return false;
}

}  // namespace headroom
