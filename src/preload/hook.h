// What the hook and the guard have agreed on. It all goes by the environment.
#pragma once

namespace headroom {

// The guard's socket. While it is unset or empty the hook does nothing.
inline constexpr char kGuardVariable[] = "HEADROOM_GUARD";
// The path of our program, which is the shim when it is called by the name kShimName.
inline constexpr char kShimVariable[] = "HEADROOM_SHIM";
// The names of the programs that may be jobs, with a space between them.
inline constexpr char kProgramsVariable[] = "HEADROOM_PROGRAMS";
// If it is set, our program runs in the place of any that is named like Ninja.
inline constexpr char kOwnNinjaVariable[] = "HEADROOM_OWN_NINJA";
// The pid of a process that the shim has seen and let through.
inline constexpr char kPassVariable[] = "HEADROOM_PASS";

// Its arguments are the path of the program, and then all of the program's own.
inline constexpr char kShimName[] = "headroom-shim";

}  // namespace headroom
