// What the subcommands of `headroom` share: the usage, reading options, and the ways to end.
#pragma once

#include <getopt.h>

#include <string_view>
#include <utility>

#include "base/result.h"
#include "base/text.h"

namespace headroom {

inline constexpr std::string_view kHeadroomName = "headroom";
// As for env and timeout: it is not a status that a build tool ends with.
inline constexpr int kOwnFailure = 125;

std::string_view HeadroomUsage();

// Writes to stderr.
void SayAside(std::string_view lines);
// Says why on stderr, and exits.
[[noreturn]] void Refuse(std::string_view why, int status = kOwnFailure);
// Writes to stdout, and exits.
[[noreturn]] void Answer(std::string_view text, int status = 0);
[[noreturn]] void AnswerVersion();

template <class T>
T OrRefuse(Result<T> result, std::string_view context = "") {
  if (!result.ok()) Refuse(Concat(context, result.error().message));
  return *std::move(result);
}

// getopt_long, but zero after the last option. It deals with --help and with mistakes.
int NextOption(int argc, char** argv, const char* letters, const option* options);

}  // namespace headroom
