#include "sizes/platform_tags.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr std::string_view kPlatformWords =
    "cpython native linux unknown pc conda gnu musl gnueabi gnueabihf musleabihf gnux32 "
    "x86 x64 amd64 k8 i386 i486 i586 i686 aarch64 arm arm64 armhf sbsa ppc ppc64 ppc64le ppc64el "
    "powerpc powerpc64 powerpc64le s390x riscv64 riscv64gc loongarch64 mips64 mips64el sparc64";
// A version follows these, as in "cp312", "pypy310-pp73" and "python3.12".
constexpr std::array<std::string_view, 12> kVersionedWords = {
    "cp3",     "py3",  "python3", "pypy3",  "pp7",       "abi3",
    "graalpy", "armv", "cpython", "pyston", "manylinux", "musllinux"};

// Letters may follow the number, such as the "t" of a free-threaded Python.
bool IsVersionWord(std::string_view word) {
  const size_t digits = std::min(word.find_first_not_of("0123456789"), word.size());
  return word.find_first_not_of("dlmtu", digits) == std::string_view::npos &&
         (digits > 0 || word.size() <= 1);
}

bool IsPlatformWord(std::string_view word) {
  return IsListed(word, kPlatformWords) ||
         std::ranges::any_of(kVersionedWords, [word](std::string_view start) {
           return word.starts_with(start) && IsVersionWord(word.substr(start.size()));
         });
}

}  // namespace

std::string WithoutPlatformTags(std::string_view name) {
  std::string kept;
  for (std::string_view part : Split(name, "/")) {
    std::string words;
    bool follows_tag = false;
    while (!part.empty()) {
      // Each word goes or stays with the sign that precedes it.
      const std::string_view piece = part.substr(0, part.find_first_of(".-_", 1));
      part.remove_prefix(piece.size());
      const std::string_view word = piece.substr(piece.find_first_of(".-_") == 0 ? 1 : 0);
      const bool is_number = word.find_first_of("0123456789") == 0 && IsVersionWord(word);
      follows_tag = IsPlatformWord(word) || (follows_tag && is_number);
      if (!follows_tag) words += piece;
    }
    if (!words.empty()) kept += Concat(kept.empty() ? "" : "/", words);
  }
  return kept;
}

}  // namespace headroom
