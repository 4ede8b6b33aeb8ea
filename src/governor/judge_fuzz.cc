#include <cstdint>

#include "base/text.h"
#include "governor/judge.h"

// The first line is a command, and the rest is what it printed.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view output(reinterpret_cast<const char*>(data), size);
  const std::string_view command = headroom::TakeUntil(output, '\n');
  headroom::Judge({.exit_code = 1,
                   .command = command,
                   .output = output,
                   .traits = headroom::ReadCommand(command)});
  return 0;
}
