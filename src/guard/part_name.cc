#include "guard/part_name.h"

#include "base/path.h"
#include "base/text.h"
#include "guard/farm_job.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

std::string PathIn(const Errand& errand, std::string_view path) {
  return path.starts_with('/') ? std::string(path) : JoinPath(errand.folder, path);
}

PathKind KindOfPath(const Directory& any, const std::string& path) {
  const Result<std::optional<FileInfo>> info = any.Stat(path);
  if (!info.ok() || !*info || (*info)->IsDirectory()) return PathKind::kOther;
  return (*info)->IsRegular() || path == "/dev/null" ? PathKind::kFile : PathKind::kStream;
}

std::string CommandOf(const Errand& errand) {
  std::string command;
  for (const std::string& word : errand.arguments) {
    // Ninja's quoting leaves nothing of an empty word.
    command += Concat(command.empty() ? "" : " ", word.empty() ? "''" : ShellQuoted(word));
  }
  return command;
}

// Names are stored and shown, and what follows -o in an unknown program may be a password.
bool LooksLikeFile(std::string_view word) {
  return Contains(FileName(word), ".") && word.find_first_of("=:@ \n") == std::string_view::npos;
}

}  // namespace

std::vector<std::string> AllWordsOf(const Errand& errand, const Directory& any) {
  std::vector<std::string> words(errand.arguments.begin() + 1, errand.arguments.end());
  for (const std::string& word : errand.arguments) {
    if (!word.starts_with('@')) continue;
    const std::string path = PathIn(errand, word.substr(1));
    if (KindOfPath(any, path) != PathKind::kFile) {
      words.push_back(path);  // To read a pipe would take its contents from the compiler.
    } else if (const Result<FileContents> file = any.ReadExisting(path); file.ok()) {
      for (const auto inner : Split(file->text(), " \t\r\n\"'")) words.emplace_back(inner);
    }
  }
  return words;
}

Operands OperandsIn(const std::vector<std::string>& words, const Errand& errand,
                    const Directory& any) {
  return ReadOperands(std::vector<std::string_view>(words.begin(), words.end()),
                      [&](std::string_view path) { return KindOfPath(any, PathIn(errand, path)); });
}

std::optional<NamedPart> NamePart(const Errand& errand, const Directory& any) {
  if (errand.arguments.empty() || errand.arguments.front().empty()) return std::nullopt;
  NamedPart part{.folder = errand.folder, .command = CommandOf(errand)};
  part.traits = ReadCommand(part.command);
  const std::vector<std::string> words = AllWordsOf(errand, any);
  const Operands operands = OperandsIn(words, errand, any);
  part.input = operands.input;
  part.name = part.traits.is_toolchain() || LooksLikeFile(operands.name) ? operands.name : "";
  // A program may have rewritten its whole command line into the first word.
  std::string_view program = errand.arguments.front();
  if (part.name.empty()) part.name = FileName(TakeUntil(program, ' '));
  NameFarmJob(words, part);
  return part;
}

}  // namespace headroom
