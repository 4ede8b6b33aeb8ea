// The libraries of src/preload, which are carried inside this program, and loading them into jobs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace headroom {

// The bytes of each, named after its source file. preload/pack.sh defines them.
namespace preload {
extern const std::string_view hook;
}  // namespace preload

// Puts a library where the loader can map it, and returns a path that is fit for LD_PRELOAD. The
// file is named after its contents and is left there, since a job's daemon may outlive us.
// The error is a clause, such as "this system's C library is musl".
Result<std::string> InstallPreload(std::string_view library);
// The same, given the folders to try. Each is made if need be, and must be this user's alone.
Result<std::string> InstallPreload(std::string_view library,
                                   const std::vector<std::string>& folders);

// "LD_PRELOAD=..." and "ASAN_OPTIONS=...", for a job that is to load `paths` (with colons between
// them) after whatever `preloaded` and `asan_options`, the values that it would have had, ask for.
std::vector<std::string> PreloadVariables(std::string_view paths, std::string_view preloaded,
                                          std::string_view asan_options);

}  // namespace headroom
