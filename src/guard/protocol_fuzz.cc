#include <cstdlib>

#include "guard/protocol.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto message = headroom::Decode({reinterpret_cast<const char*>(data), size});
  if (message && headroom::Decode(headroom::Encode(*message)) != message) std::abort();
  return 0;
}
