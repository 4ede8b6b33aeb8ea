// What the arguments of a compiler or a linker say that it reads and writes.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "toolchain/shell_words.h"

namespace headroom {

// What a path leads to. A stream, such as a pipe, cannot be read or written twice.
enum class PathKind : uint8_t { kOther, kFile, kStream };

// Views into the arguments. With neither an input nor an output, the command only asks a question,
// as `cc --version` does.
struct Operands {
  std::string_view input;   // The first source, or else the first file.
  std::string_view output;  // If it names one that is a file.
  std::string_view name;    // What to call the job.
  bool streams = false;     // It reads or writes a stream.
  bool in_place = false;    // Its output is also an input, as in `ld -r a.o b.o -o a.o`.
};

Operands ReadOperands(Words arguments, const std::function<PathKind(std::string_view)>& kind_of);

}  // namespace headroom
