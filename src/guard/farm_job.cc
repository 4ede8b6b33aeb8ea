#include "guard/farm_job.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "platform/file.h"

namespace headroom {
namespace {

constexpr std::string_view kOfDistcc = "/distccd_";
constexpr std::string_view kOfIcecream = "icecc-";  // Then the scheduler's number for the job.

struct Source {
  std::string name;
  // Tells one project's main.cc from another's, and stays the same through most edits.
  uint64_t size_class = 0;
};

// Preprocessed text begins with a line such as `# 0 "src/a.cc"`, in the escapes of a C string.
std::string NameInMarker(std::string_view text) {
  if (!TakeUntil(text, '"').starts_with("# ")) return "";
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') return name;
    const bool is_escaped = text[i] == '\\' && i + 1 < text.size();
    const auto octal = is_escaped ? ParseInteger<uint8_t>(text.substr(++i, 3), 8) : std::nullopt;
    name += octal ? static_cast<char>(*octal) : text[i];
    if (octal) i += 2;
  }
  return "";
}

Source SourceOfPreprocessed(const std::string& path) {
  constexpr size_t kLongestMarker = 4096;
  const Result<Fd> file = OpenAt(kNoDirectory, path, OpenFor::kPeeking);
  const Result<FileInfo> info = file.ok() ? InfoOf(*file) : file.error();
  if (!info.ok() || !info->IsRegular()) return {};
  const Result<std::string> start = ReadAt(*file, 0, kLongestMarker);
  if (!start.ok()) return {};
  return {NameInMarker(*start), static_cast<uint64_t>(std::bit_width(info->size))};
}

Source SourceUnderDistcc(const std::string& input) {
  const size_t random = input.find(kOfDistcc);
  if (random == std::string::npos) return {input};
  // In pump mode the client's tree is copied below a random folder.
  const size_t below = input.find('/', random + 1);
  return below != std::string::npos ? Source{input.substr(below)} : SourceOfPreprocessed(input);
}

// The text comes through a pipe, and only Clang is told its name.
Source SourceUnderIcecream(std::span<const std::string> words) {
  auto word = std::ranges::find(words, "-main-file-name");
  while (word != words.end() && word->starts_with('-')) ++word;
  return {word != words.end() ? *word : ""};
}

}  // namespace

void NameFarmJob(std::span<const std::string> words, NamedPart& part) {
  const bool is_icecream = part.name.starts_with(kOfIcecream) && part.input == "-";
  if (!part.traits.is_toolchain() || (!is_icecream && !Contains(part.name, kOfDistcc))) return;
  const Source source = is_icecream ? SourceUnderIcecream(words) : SourceUnderDistcc(part.input);
  // The name comes from another machine, and goes to logs and terminals.
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  if (source.name.empty() || std::ranges::any_of(source.name, is_control)) {
    part.is_anonymous = true;
    if (!is_icecream) return;
    std::string_view rest = std::string_view(part.name).substr(kOfIcecream.size());
    part.name = Concat("icecream job ", TakeUntil(rest, '_'));
    return;
  }
  part.command = Concat(part.traits.kind, ' ', source.size_class);
  for (const std::string& word : words) {
    if (word != part.name && !Contains(word, kOfDistcc)) part.command += Concat(' ', word);
  }
  part.name = source.name;
  part.input.clear();  // It is gone by the time that the size is known.
}

}  // namespace headroom
