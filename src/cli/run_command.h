// `headroom run` and the launcher, `headroom COMPILER ARGUMENT...`.
#pragma once

namespace headroom {

// `argv` begins with the word "run".
[[noreturn]] void RunGuardCommand(int argc, char** argv);

// `argv` begins with the compiler.
[[noreturn]] void RunLauncherCommand(int argc, char** argv);

}  // namespace headroom
