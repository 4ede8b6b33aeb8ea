#include <cstdint>

#include "base/text.h"
#include "governor/verdict.h"

// The first line is a command, and the rest is what it printed.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view output(reinterpret_cast<const char*>(data), size);
  const std::string_view command = headroom::TakeUntil(output, '\n');
  headroom::Judge({.exit_code = 1,
                   .traits = headroom::ReadCommand(command),
                   .signs = headroom::ReadSigns(output)},
                  {});
  return 0;
}
