#include "toolchain/compiler_options.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.h"

namespace headroom {
namespace {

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

}  // namespace

bool IsCompilerDriver(std::string_view name) {
  return IsOneOf(name, {"c++",    "cc",           "g++",    "gcc",        "clang++",  "clang",
                        "nvcc",   "nvcc_wrapper", "hipcc",  "amdclang++", "amdclang", "icpx",
                        "icx",    "icpc",         "icc",    "nvc++",      "nvc",      "gfortran",
                        "flang",  "ifx",          "emcc",   "em++",       "mpicc",    "mpicxx",
                        "mpic++", "rustc",        "swiftc", "distcc",     "icecc"});
}

CommandTraits ReadCompilerOptions(std::string_view driver, Words words) {
  CommandTraits traits;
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
  return traits;
}

}  // namespace headroom
