#include "toolchain/outline.h"

#include <array>
#include <utility>

#include "base/text.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr std::array<std::string_view, 5> kRoleWords = {"other", "compile", "link", "archive",
                                                        "build"};
constexpr std::array<std::string_view, 3> kVenueWords = {"here", "server", "remote"};
constexpr std::array<std::pair<std::string_view, bool CommandTraits::*>, 4> kFlagWords = {
    {{"steps", &CommandTraits::has_other_steps},
     {"lto", &CommandTraits::lto},
     {"nvcc", &CommandTraits::nvcc},
     {"cached", &CommandTraits::cached}}};

// The words that follow the tool in a kind are our own, or else were taken from the command.
bool IsSafeInKind(std::string_view word) {
  constexpr std::string_view kOwnWords =
      "link lto build c c++ cuda hip fortran asm rust swift zig assembler assembler-with-cpp "
      "objective-c objective-c++ c-header c++-header c++-module";
  const size_t dot = word.rfind('.');
  if (dot == std::string_view::npos) return IsListed(word, kOwnWords);
  return !Contains(word, "=") && IsListed(word.substr(dot + 1), "py pl sh js mjs cjs rb cmake");
}

std::string SafeKind(std::string_view kind) {
  std::string safe;
  for (std::string_view word : Split(kind, " \t\r\n")) {
    if (safe.empty()) {
      safe = TakeUntil(word, '=');
    } else if (IsSafeInKind(word)) {
      safe += Concat(' ', word);
    }
  }
  return safe;
}

}  // namespace

std::string OutlineOf(const CommandTraits& traits) {
  std::string outline(kRoleWords[static_cast<size_t>(traits.role)]);
  if (traits.venue != Venue::kOwnTree) {
    outline += Concat(' ', kVenueWords[static_cast<size_t>(traits.venue)]);
  }
  for (const auto& [word, flag] : kFlagWords) {
    if (traits.*flag) outline += Concat(' ', word);
  }
  outline += Concat(" guess=", traits.first_guess.count() >> 20);
  const auto [threads, parts] = traits.parallelism;
  if (threads != Parallelism().threads) outline += Concat(" threads=", threads);
  if (parts != Parallelism().parts) outline += Concat(" parts=", parts);
  return Concat(outline, " kind=", SafeKind(traits.kind));
}

CommandTraits ReadOutline(std::string_view outline) {
  CommandTraits traits;
  while (!outline.empty() && !outline.starts_with("kind=")) {
    std::string_view value = TakeUntil(outline, ' ');
    const std::string_view word = TakeUntil(value, '=');
    for (size_t i = 0; i < kRoleWords.size(); ++i) {
      if (word == kRoleWords[i]) traits.role = static_cast<Role>(i);
    }
    for (size_t i = 0; i < kVenueWords.size(); ++i) {
      if (word == kVenueWords[i]) traits.venue = static_cast<Venue>(i);
    }
    for (const auto& [name, flag] : kFlagWords) traits.*flag |= word == name;
    const std::optional<uint16_t> number = ParseInteger<uint16_t>(value);
    if (number && word == "guess") traits.first_guess = 1_MiB * *number;
    if (number && word == "threads") traits.parallelism.threads = *number;
    if (number && word == "parts") traits.parallelism.parts = *number;
  }
  TakeUntil(outline, '=');
  traits.kind = SafeKind(outline);
  return traits;
}

}  // namespace headroom
