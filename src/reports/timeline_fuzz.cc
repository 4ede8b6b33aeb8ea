#include <cstdint>
#include <cstdlib>

#include "reports/timeline.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using headroom::Timeline;
  const auto timeline = Timeline::Parse({reinterpret_cast<const char*>(data), size});
  if (!timeline.ok()) return 0;
  const auto again = Timeline::Parse(timeline->Format());
  if (!again.ok() || again->attempts.size() != timeline->attempts.size()) std::abort();
  return 0;
}
