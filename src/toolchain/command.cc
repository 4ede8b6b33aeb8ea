#include "toolchain/command.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"
#include "toolchain/compiler_options.h"
#include "toolchain/launchers.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

// "aarch64-linux-gnu-g++" is "g++", and "llvm-ar" is "ar".
std::string_view WithoutCrossPrefix(std::string_view name) {
  return name.substr(name.rfind('-') + 1);
}

// Housekeeping that generators put around the real step, and that can be done twice.
bool IsChore(std::string_view name, Words words) {
  if (name == "cmake" && words.size() > 2 && words[1] == "-E") {
    return words[2].starts_with("cmake_") ||
           IsOneOf(words[2], {"rm", "remove", "make_directory", "touch", "true", "echo", "copy",
                              "copy_if_different", "create_symlink"});
  }
  return IsOneOf(name, {":", "true", "cd", "export", "set", "ulimit", "rm", "mkdir", "touch",
                        "echo", "cp", "}", "fi"}) ||
         IsOneOf(WithoutCrossPrefix(name), {"ranlib", "strip"});
}

bool IsNestedBuild(std::string_view name, Words words) {
  if (name == "cmake") return HasWord(words, "--build");
  if (name == "meson") return HasWord(words, "compile");
  if (name == "python") return HasWord(words, "pip") || HasWord(words, "setup.py");
  return IsOneOf(name, {"ninja", "ninja-build", "samu", "make", "gmake", "cargo", "pip", "uv",
                        "bazel", "scons", "b2"});
}

// An interpreter says less about a job than its script does.
std::string KindOfOther(std::string_view name, Words words) {
  if (IsOneOf(name, {"python", "perl", "sh", "bash", "node", "ruby", "cmake"})) {
    for (const std::string_view word : words.subspan(1)) {
      if (word == "-c") break;
      if (!word.starts_with('-')) return Concat(name, ' ', word.substr(word.rfind('/') + 1));
    }
  }
  return std::string(name);
}

CommandTraits ReadProgram(std::string_view name, Words words) {
  const std::string_view tool = WithoutCrossPrefix(name);
  if (IsCompilerDriver(tool)) return ReadCompilerOptions(tool, words);
  if (IsOneOf(tool, {"ld", "ld.bfd", "ld.gold", "ld.lld", "lld", "mold", "nvlink"})) {
    return {.kind = Concat(tool, " link"), .role = Role::kLink};
  }
  if (tool == "ar") return {.kind = "ar", .role = Role::kArchive};
  if (IsNestedBuild(name, words)) {
    return {.kind = Concat(name, " build"), .role = Role::kNestedBuild};
  }
  return {.kind = KindOfOther(name, words)};
}

// Of several steps, the one that is likely to be the largest names the job.
int RankOf(Role role) {
  switch (role) {
    case Role::kNestedBuild:
      return 4;
    case Role::kLink:
      return 3;
    case Role::kCompile:
      return 2;
    case Role::kArchive:
      return 1;
    case Role::kOther:
      break;
  }
  return 0;
}

}  // namespace

int CommandTraits::NvccParallelism(int processors) const {
  return std::max(1, std::min(nvcc_threads == 0 ? processors : nvcc_threads, gpu_targets));
}

CommandTraits ReadCommand(std::string_view command) {
  std::optional<CommandTraits> chief;
  std::string_view last_chore = "sh";
  bool has_other_steps = false;
  for (const ShellStep& step : ShellSteps(command)) {
    Venue venue = Venue::kOwnTree;
    const Words words = PastLaunchers(step.words, venue);
    has_other_steps = has_other_steps || step.appends;
    if (words.empty()) continue;
    const std::string_view name = ProgramName(words[0]);
    if (IsChore(name, words)) {
      last_chore = name;
      continue;
    }
    CommandTraits traits = ReadProgram(name, words);
    // These clients run a link themselves.
    if (traits.role != Role::kLink) traits.venue = venue;
    has_other_steps = has_other_steps || traits.role == Role::kOther;
    if (!chief || RankOf(traits.role) > RankOf(chief->role)) chief = std::move(traits);
  }
  if (!chief) return {.kind = std::string(last_chore)};
  chief->has_other_steps = has_other_steps && chief->role != Role::kOther;
  return *std::move(chief);
}

}  // namespace headroom
