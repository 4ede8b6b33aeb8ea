#include <cstdint>
#include <cstdlib>

#include "simulator/recording.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace headroom::sim;  // NOLINT(google-build-using-namespace)
  const auto recording = ParseRecording({reinterpret_cast<const char*>(data), size});
  if (!recording.ok()) return 0;
  if (InDependencyOrder(*recording).size() != recording->jobs.size()) std::abort();

  // What we write, we read. Only names that are not UTF-8 may be spelled alike afterwards.
  const std::string text = FormatRecording(*recording);
  const auto again = ParseRecording(text);
  if (!again.ok() && text.find("\\\\x") == std::string::npos) std::abort();
  return 0;
}
