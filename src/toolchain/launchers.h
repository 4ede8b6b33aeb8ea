// Looks past the programs that only start another: `env`, `nice`, ccache and the like.
#pragma once

#include "toolchain/command.h"
#include "toolchain/shell_words.h"

namespace headroom {

// Skips a wrapper with its options and numbers: `nice -n 5`, `timeout -s KILL 10`, `env -u X`.
Words PastWrapper(Words words);

// The words from the program that does the work onwards. Sets `venue` if a launcher moves the work.
Words PastLaunchers(Words words, Venue& venue);

}  // namespace headroom
