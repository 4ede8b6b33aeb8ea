// Just enough of the shell's syntax to see which programs a command line runs.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace headroom {

using Words = std::span<const std::string_view>;

// A simple command. Its words are views into the command line, so each knows its place there.
struct ShellStep {
  // Without redirections, and without the quotes around a whole word. Nothing is expanded.
  std::vector<std::string_view> words;
  const char* end = nullptr;  // Where one more word could go.
  bool appends = false;       // It has a `>>`.
};

// The simple commands between `&&`, `;`, `|`, parentheses and the like, with those inside
// `sh -c '...'` in its place. None is without words.
std::vector<ShellStep> ShellSteps(std::string_view command);

constexpr bool IsQuote(char c) { return c == '"' || c == '\''; }
std::string_view Unquoted(std::string_view word);
bool IsAssignment(std::string_view word);

inline std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Whether `word` is among those of `list`, which has spaces between them.
bool IsListed(std::string_view word, std::string_view list);

}  // namespace headroom
