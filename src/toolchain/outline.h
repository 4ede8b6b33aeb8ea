// A command may hold a token or a password, so none is ever stored. Its outline is: the name of its
// tool and what a guess at its size goes by, such as "compile guess=300 threads=4 kind=nvcc cuda".
#pragma once

#include <string>
#include <string_view>

#include "toolchain/command.h"

namespace headroom {

// One line, with no argument of the command in it but the name of a script.
std::string OutlineOf(const CommandTraits& traits);
// Passes over the words that it does not know.
CommandTraits ReadOutline(std::string_view outline);

}  // namespace headroom
