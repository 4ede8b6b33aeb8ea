#pragma once

#include <string_view>

#include "base/result.h"

namespace headroom {

// Writes to the buffered stdout, byte for byte.
void Print(std::string_view text);

// These write one "ninja: ..." line to stderr.
void PrintWarning(std::string_view message);
void PrintError(const Error& error);

}  // namespace headroom
