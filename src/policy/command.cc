#include "policy/command.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/text.h"
#include "policy/shell_words.h"

namespace headroom {
namespace {

using Words = std::span<const std::string_view>;

constexpr int kMaxShellNesting = 3;

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

bool HasWord(Words words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

Words WithoutFirst(Words words, size_t count) {
  return words.subspan(std::min(count, words.size()));
}

// "/usr/bin/g++-12" is "g++", and "python3.11" is "python".
std::string_view ProgramName(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.ends_with("-posix")) name.remove_suffix(6);
  const size_t stem = name.find_last_not_of("0123456789.-") + 1;
  return stem > 0 ? name.substr(0, stem) : name;
}

// "aarch64-linux-gnu-g++" is "g++", and "llvm-ar" is "ar".
std::string_view WithoutCrossPrefix(std::string_view name) {
  return name.substr(name.rfind('-') + 1);
}

bool IsAssignment(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && equals > 0 &&
         std::all_of(word.begin(), word.begin() + equals,
                     [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

// Skips a wrapper with its options and numbers: `nice -n 5`, `timeout -s KILL 10`, `env -u X`.
Words PastWrapper(Words words) {
  words = words.subspan(1);
  while (!words.empty() && words[0].find_first_of("-0123456789") == 0) {
    const bool has_value = IsOneOf(words[0], {"-s", "--signal", "-u", "-C", "-f", "-o"});
    words = WithoutFirst(words, has_value ? 2 : 1);
  }
  return words;
}

Words PastDoubleDash(Words words) {
  return WithoutFirst(words, std::find(words.begin(), words.end(), "--") - words.begin() + 1);
}

// The words from the program that does the work onwards.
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

bool IsCompilerDriver(std::string_view name) {
  return IsOneOf(name, {"c++",    "cc",           "g++",    "gcc",        "clang++",  "clang",
                        "nvcc",   "nvcc_wrapper", "hipcc",  "amdclang++", "amdclang", "icpx",
                        "icx",    "icpc",         "icc",    "nvc++",      "nvc",      "gfortran",
                        "flang",  "ifx",          "emcc",   "em++",       "mpicc",    "mpicxx",
                        "mpic++", "rustc",        "swiftc", "distcc",     "icecc"});
}

std::string_view LanguageOfFile(std::string_view path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string_view::npos) return "";
  const std::string_view extension = path.substr(dot + 1);
  if (IsOneOf(extension, {"cc", "cpp", "cxx", "c++", "C", "cppm", "ixx", "mm"})) return "c++";
  if (IsOneOf(extension, {"c", "m"})) return "c";
  if (IsOneOf(extension, {"s", "S"})) return "asm";
  if (IsOneOf(extension, {"f", "F", "f90", "F90"})) return "fortran";
  if (IsOneOf(extension, {"hip", "swift"})) return extension;
  if (extension == "rs") return "rust";
  return extension == "cu" ? "cuda" : "";
}

// The value if `words` starts with `name VALUE` or `name=VALUE`, for any of the names.
std::optional<std::string_view> OptionValue(Words words,
                                            std::initializer_list<std::string_view> names) {
  const std::string_view name = words[0].substr(0, words[0].find('='));
  if (!IsOneOf(name, names)) return std::nullopt;
  if (name.size() < words[0].size()) return words[0].substr(name.size() + 1);
  return words.size() > 1 ? words[1] : "";
}

void ReadNvccOptions(Words words, CommandTraits& traits) {
  constexpr int kAllTargets = 12;  // About as many as a recent toolkit has.
  constexpr int kAllMajorTargets = 5;
  std::vector<std::string_view> architectures;
  int targets = 1;
  for (; !words.empty(); words = words.subspan(1)) {
    if (!words[0].starts_with('-')) continue;
    std::optional<std::string_view> threads = OptionValue(words, {"--threads", "-t"});
    if (!threads && words[0].starts_with("-t")) threads = words[0].substr(2);
    if (threads) {
      traits.nvcc_threads = ParseInteger<uint16_t>(*threads).value_or(traits.nvcc_threads);
    } else if (const auto code = OptionValue(words, {"-gencode", "--generate-code"})) {
      // Machine code and PTX for one architecture come from one run of the compiler.
      std::string_view rest = code->substr(std::min(code->find("arch="), code->size()));
      const std::string_view architecture = TakeUntil(rest, ',');
      if (!HasWord(architectures, architecture)) architectures.push_back(architecture);
    } else if (const auto architecture = OptionValue(words, {"-arch", "--gpu-architecture"})) {
      if (*architecture == "all") targets = kAllTargets;
      if (*architecture == "all-major") targets = kAllMajorTargets;
    }
  }
  traits.nvcc = true;
  traits.gpu_targets = std::max(targets, static_cast<int>(architectures.size()));
}

void ReadCompilerOptions(std::string_view driver, Words words, CommandTraits& traits) {
  std::string_view language;
  std::string_view stated_language;
  bool compiles_only = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) {
      if (language.empty()) language = LanguageOfFile(word);
    } else if (IsOneOf(word, {"-o", "-MF", "-MT", "-MQ", "-include", "-isystem", "-I", "-x"})) {
      if (++i < words.size() && word == "-x") stated_language = words[i];
    } else if (IsOneOf(word, {"-c", "-S", "-E", "-dc", "--compile", "-ptx", "-cubin", "-fatbin"})) {
      compiles_only = true;
    } else if (word.starts_with("-flto") || IsOneOf(word, {"-dlto", "-fno-lto"})) {
      traits.lto = word != "-fno-lto";
    }
  }
  if (!stated_language.empty()) language = stated_language == "cu" ? "cuda" : stated_language;
  if (compiles_only || !language.empty()) {
    traits.role = Role::kCompile;
    traits.kind = language.empty() ? std::string(driver) : Concat(driver, ' ', language);
  } else {
    traits.role = Role::kLink;
    traits.kind = Concat(driver, traits.lto ? " lto link" : " link");
  }
  if (driver.starts_with("nvcc")) ReadNvccOptions(words, traits);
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
  CommandTraits traits;
  const std::string_view tool = WithoutCrossPrefix(name);
  if (IsCompilerDriver(tool)) {
    ReadCompilerOptions(tool, words, traits);
  } else if (IsOneOf(tool, {"ld", "ld.bfd", "ld.gold", "ld.lld", "lld", "mold", "nvlink"})) {
    traits = {.kind = Concat(tool, " link"), .role = Role::kLink};
  } else if (tool == "ar") {
    traits = {.kind = "ar", .role = Role::kArchive};
  } else if (IsNestedBuild(name, words)) {
    traits = {.kind = Concat(name, " build"), .role = Role::kNestedBuild};
  } else {
    traits.kind = KindOfOther(name, words);
  }
  return traits;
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

// The steps of a command, with those inside `sh -c '...'` in its place.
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

// "90", "1.5s" or "2m", as `timeout` takes them.
Seconds ReadTimeout(std::string_view word) {
  double count = 0;
  std::from_chars(word.data(), word.data() + word.size(), count);
  return Seconds(count * (word.ends_with('m') ? 60 : word.ends_with('h') ? 3600 : 1));
}

}  // namespace

int CommandTraits::NvccParallelism(int processors) const {
  return std::max(1, std::min(nvcc_threads == 0 ? processors : nvcc_threads, gpu_targets));
}

CommandTraits ReadCommand(std::string_view command) {
  std::vector<ShellStep> steps;
  CollectSteps(command, 0, steps);
  std::optional<CommandTraits> chief;
  std::string_view last_chore = "sh";
  bool has_other_steps = false;
  for (const ShellStep& step : steps) {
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

OwnLimits ReadOwnLimits(std::string_view command) {
  std::vector<ShellStep> steps;
  CollectSteps(command, 0, steps);
  OwnLimits limits;
  for (const ShellStep& step : steps) {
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
