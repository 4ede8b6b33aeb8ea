// Just enough of the shell's syntax to see which programs a command line runs.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

namespace headroom {

using Words = std::span<const std::string_view>;

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> choices);
bool HasWord(Words words, std::string_view word);

// "/usr/bin/g++-12" is "g++", and "python3.11" is "python".
std::string_view ProgramName(std::string_view path);

struct ShellStep {
  // Without redirections, and without the quotes around a whole word. Nothing is expanded.
  std::vector<std::string_view> words;
  bool appends = false;  // It has a `>>`.
};

// The simple commands between `&&`, `;`, `|`, parentheses and the like, with those inside
// `sh -c '...'` in its place. None is without words.
std::vector<ShellStep> ShellSteps(std::string_view command);

}  // namespace headroom
