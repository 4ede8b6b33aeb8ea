#include <cstdint>
#include <cstdlib>

#include "sizes/history.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string kept =
      headroom::CompactHistoryShard({reinterpret_cast<const char*>(data), size});
  if (kept.size() > headroom::History::kMaxShardBytes) std::abort();
  return 0;
}
