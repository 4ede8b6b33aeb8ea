#include "toolchain/nvcc.h"

#include "base/text.h"

namespace headroom {

std::string NvccFlagsWithThreads(std::string_view users_flags, int threads) {
  users_flags = Trim(users_flags);
  // Of several values nvcc takes the last.
  return Concat(users_flags, users_flags.empty() ? "" : " ", "--threads ", threads);
}

void DropNvccThreadsWarning(std::string& output) {
  constexpr std::string_view kWarning =
      "nvcc warning : incompatible redefinition for option 'threads'";
  for (size_t start = output.find(kWarning); start != std::string::npos;
       start = output.find(kWarning, start)) {
    const size_t end = output.find('\n', start);
    output.erase(start, end == std::string::npos ? end : end + 1 - start);
  }
}

}  // namespace headroom
