// Changes how many threads nvcc uses without changing its command, and so without changing the
// command's hash or its output.
#pragma once

#include <string>
#include <string_view>

namespace headroom {

inline constexpr std::string_view kNvccFlagsVariable = "NVCC_APPEND_FLAGS";

// The value of that variable which adds a limit of `threads` to the user's own value.
std::string NvccFlagsWithThreads(std::string_view users_flags, int threads);

// Removes nvcc's warning that --threads was given twice, which the value above provokes.
void DropNvccThreadsWarning(std::string& output);

}  // namespace headroom
