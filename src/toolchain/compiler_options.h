// What a compiler driver's options say: whether it compiles or links, what, and with how many
// threads.
#pragma once

#include <string_view>

#include "toolchain/command.h"
#include "toolchain/shell_words.h"

namespace headroom {

bool IsCompilerDriver(std::string_view name);

// `words` begin with the driver.
CommandTraits ReadCompilerOptions(std::string_view driver, Words words);

}  // namespace headroom
