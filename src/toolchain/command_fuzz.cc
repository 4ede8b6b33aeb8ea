#include <cstdint>

#include "base/text.h"
#include "toolchain/narrowing.h"
#include "toolchain/signs.h"

// The first line is a command. The rest is every variable and file, and what the command printed.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  const std::string_view command = headroom::TakeUntil(rest, '\n');
  const auto text = [&](std::string_view) { return std::string(rest); };
  headroom::ReadCommand(command, {text, text});
  headroom::Narrow(command, {text, text}, 2, size % 2 == 0);
  headroom::RoleOfProgram(command);
  headroom::ReadSigns(rest);
  return 0;
}
