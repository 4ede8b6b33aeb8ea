#include "toolchain/operands.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "toolchain/invocation.h"

namespace headroom {
namespace {

constexpr std::string_view kOutputOptions = "-o --output --output-file";
constexpr std::string_view kNameOptions = "--crate-name";
// What follows these is no input, even where a file has that name.
constexpr std::string_view kOtherOptions = "-MF -MT -MQ -soname -h -Map --dependency-output";
constexpr std::string_view kStreamPaths[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};

bool NamesStream(std::string_view word) {
  return word == "-" || std::any_of(std::begin(kStreamPaths), std::end(kStreamPaths),
                                    [word](std::string_view path) { return Contains(word, path); });
}

}  // namespace

Operands ReadOperands(Words arguments, const std::function<PathKind(std::string_view)>& kind_of) {
  Operands operands;
  std::vector<std::string_view> inputs;
  std::string_view before;
  for (const std::string_view word : arguments) {
    const std::string_view option = std::exchange(before, word);
    const PathKind kind = NamesStream(word)       ? PathKind::kStream
                          : word.starts_with('-') ? PathKind::kOther
                                                  : kind_of(word);
    operands.streams |= kind == PathKind::kStream;
    const bool follows_option = option.starts_with('-');
    if (follows_option && IsListed(option, kOutputOptions)) {
      if (kind != PathKind::kStream && word != "/dev/null") operands.output = word;
    } else if (follows_option && IsListed(option, kNameOptions)) {
      operands.name = word;
    } else if (kind != PathKind::kOther && !(follows_option && IsListed(option, kOtherOptions))) {
      inputs.push_back(word);
    }
  }
  const auto source = std::find_if(inputs.begin(), inputs.end(),
                                   [](auto path) { return !LanguageOfFile(path).empty(); });
  if (!inputs.empty()) operands.input = source != inputs.end() ? *source : inputs.front();
  operands.in_place = std::count(inputs.begin(), inputs.end(), operands.output) > 0;
  if (!operands.output.empty()) operands.name = operands.output;
  if (operands.name.empty()) operands.name = operands.input;
  return operands;
}

}  // namespace headroom
